"""The keys of policies/backup.yaml."""

from pydantic import Field

from fleetmem.inventory.section import Section
from fleetmem.inventory.values import ControllerPath


class Keep(Section):
    daily: int = Field(7, ge=1)
    """How many days keep their latest snapshot."""
    weekly: int = Field(2, ge=0)
    """How many weeks keep their latest snapshot."""


class BackupPolicy(Section):
    keep: Keep = Keep()
    """Which snapshots stay. The journal keeps text back to the oldest one."""
    to: ControllerPath | None = None
    """A folder on the controller that gets a copy after each window."""
