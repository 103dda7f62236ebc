"""The keys of policies/alerts.yaml."""

from datetime import timedelta

from pydantic import Field

from fleetmem.inventory.duration import PositiveDuration
from fleetmem.inventory.section import Section


class FastWrites(Section):
    ratio: float = Field(0.25, gt=0, lt=1)
    """Writes are too fast when they take less than this share of the usual time."""
    baseline: int = Field(20, ge=1)
    """How many writes must be known before there is a usual time."""
    recent: int = Field(5, ge=1)
    """How many of the latest writes are compared with it."""


class AlertPolicy(Section):
    interval: PositiveDuration = timedelta(seconds=30)
    """How often the controller looks at the fleet."""
    fast_writes: FastWrites = FastWrites()
    """When `writes_too_fast` fires."""
