"""The keys of policies/digest.yaml."""

import zoneinfo
from collections.abc import Sequence
from datetime import timedelta, tzinfo

from pydantic import Field

from fleetmem.inventory.duration import Duration, PositiveDuration
from fleetmem.inventory.overrides import overridden
from fleetmem.inventory.schedule import Schedule, TimeZone
from fleetmem.inventory.section import Section


class Timing(Section):
    schedule: Schedule = "0 3 * * *"
    """When a round of windows starts: five cron fields, or a time of day such as `03:00`."""
    timezone: TimeZone | None = None
    """The zone that the schedule is read in. By default, the controller's."""
    catch_up: Duration = timedelta(hours=3)
    """How late a missed round may still start."""

    @property
    def zone(self) -> tzinfo:
        if self.timezone is not None:
            return zoneinfo.ZoneInfo(self.timezone)
        from tzlocal import get_localzone

        return get_localzone()


class DigestPolicy(Timing):
    parallel: int = Field(1, ge=1)
    """How many windows may be open at once in the fleet."""
    timeout: PositiveDuration = timedelta(minutes=30)
    """How long one host's digest may take."""
    overrides: dict[str, Timing] = {}
    """Another schedule for a host or a group. A host's own wins over its groups'."""

    def for_host(self, name: str, groups: Sequence[str]) -> Timing:
        return overridden(self, self.overrides, name, groups)
