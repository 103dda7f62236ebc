"""The policies, each named as its file in policies/ is, and the keys of digest.yaml and backup.yaml."""

import zoneinfo
from collections.abc import Sequence
from datetime import timedelta, tzinfo

from pydantic import Field

from fleetmem.inventory.alert_policy import AlertPolicy
from fleetmem.inventory.duration import Duration, PositiveDuration
from fleetmem.inventory.schedule import Schedule, TimeZone
from fleetmem.inventory.section import Section, bare_type, overridden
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


class Policies(Section):
    digest: DigestPolicy = DigestPolicy()
    alerts: AlertPolicy = AlertPolicy()
    backup: BackupPolicy = BackupPolicy()


def policy_models() -> dict[str, type[Section]]:
    return {name: bare_type(field.annotation) for name, field in Policies.model_fields.items()}
