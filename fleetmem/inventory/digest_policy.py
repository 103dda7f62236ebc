"""The keys of policies/digest.yaml."""

from datetime import timedelta

from pydantic import Field

from fleetmem.inventory.duration import Duration, PositiveDuration
from fleetmem.inventory.schedule import Schedule, TimeZone
from fleetmem.inventory.section import Section


class DigestPolicy(Section):
    schedule: Schedule = "0 3 * * *"
    """When a round of windows starts: five cron fields, or a time of day such as `03:00`."""
    timezone: TimeZone | None = None
    """The zone that the schedule is read in. By default, the controller's."""
    parallel: int = Field(1, ge=1)
    """How many windows may be open at once in the fleet."""
    timeout: PositiveDuration = timedelta(minutes=30)
    """How long one host's digest may take."""
    catch_up: Duration = timedelta(hours=3)
    """How late a missed round may still start."""
