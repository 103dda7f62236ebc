"""The policies: the keys of digest.yaml and backup.yaml, and reading policies/ over the packaged defaults."""

import os
import zoneinfo
from collections.abc import Sequence
from datetime import timedelta, tzinfo
from pathlib import Path
from typing import Any

from pydantic import Field

from fleetmem.inventory.alert_policy import AlertPolicy
from fleetmem.inventory.document import Document, read_document
from fleetmem.inventory.problems import InvalidFilesError, Problem, suggestion
from fleetmem.inventory.section import Section, bare_type, overridden
from fleetmem.inventory.times import Duration, PositiveDuration, Schedule, TimeZone
from fleetmem.inventory.validation import NO_VALUE, read_as
from fleetmem.inventory.values import ControllerPath


class Keep(Section):
    daily: int = Field(7, ge=1)
    """How many days keep their latest snapshot."""
    weekly: int = Field(2, ge=0)
    """How many weeks keep their latest snapshot."""


class BackupPolicy(Section):
    keep: Keep = Keep.default()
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
    digest: DigestPolicy = DigestPolicy.default()
    alerts: AlertPolicy = AlertPolicy.default()
    backup: BackupPolicy = BackupPolicy.default()


def policy_models() -> dict[str, type[Section]]:
    return {name: bare_type(field.annotation) for name, field in Policies.model_fields.items()}


def load_policies(base_dir: Path, labels: list[str] | None = None) -> Policies:
    """`labels` are the inventory's hosts and groups, where they are known."""
    folder = base_dir / "policies"
    problems = _stray_files(folder)
    policies: dict[str, Any] = {}
    for name, model in policy_models().items():
        own = folder / f"{name}.yaml"
        if not os.path.lexists(own):
            continue
        try:
            document = read_document(own)
        except InvalidFilesError as error:
            problems += error.problems
            continue
        policies[name] = read_as(model, document.data, document, base_dir.absolute())
        for path in document.blanks:
            document.reject(path, NO_VALUE)
        if labels is not None:
            _check_overrides(document, labels)
        problems += document.problems
    if problems:
        raise InvalidFilesError(problems)
    return Policies.model_construct(**policies)


def _check_overrides(document: Document, labels: list[str]) -> None:
    overrides = document.data.get("overrides")
    for name in overrides if isinstance(overrides, dict) else ():
        if name not in labels:
            message = f"no host or group has this name. {suggestion(name, labels)}"
            document.reject(("overrides", name), message)


def _stray_files(folder: Path) -> list[Problem]:
    """A misnamed policy would leave the defaults in force, in silence."""
    known = [f"{name}.yaml" for name in policy_models()]
    try:
        names = os.listdir(folder) if os.path.lexists(folder) else []
    except OSError as error:
        return [Problem(str(folder), None, None, f"{error.strerror}. Make it a folder that can be read.")]
    return [
        Problem(str(folder / name), None, None, f"no policy has this name. {suggestion(name, known)}")
        for name in names
        if name.lower().endswith((".yaml", ".yml", ".yaml.txt")) and name not in known and name[0] != "."
    ]
