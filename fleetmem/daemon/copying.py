"""Copies the snapshots that no controller saw to the end: those of a repair, or of a window that outlived it."""

from collections.abc import Callable
from dataclasses import dataclass

from fleetmem.alerts.finding import AlertName, BlindSpot, Finding, Severity
from fleetmem.alerts.rules.input import RuleResult
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.windows.copies import copy_missing
from fleetmem.daemon.background import described
from fleetmem.daemon.observe.host import HostObservation
from fleetmem.inventory.model import Inventory

_PASSES_BETWEEN_TRIES = 10
_SUBJECT = "copy"


@dataclass(frozen=True)
class _Tried:
    at: float
    wanted: object
    error: str | None


class Copying:
    """It keeps nothing across restarts, so each controller begins by asking what is missing."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self._clock = clock
        self._tried: dict[str, _Tried] = {}

    def is_due(self, inventory: Inventory, look: HostObservation) -> bool:
        report, last = look.seen.report, self._tried.get(look.host.name)
        if not inventory.policies.backup.to or report is None or report.window:
            return False
        if last is None or last.wanted != _wanted(inventory, look):
            return True
        pause = _PASSES_BETWEEN_TRIES * inventory.policies.alerts.interval.total_seconds()
        return last.error is not None and abs(self._clock() - last.at) >= pause

    def copy(self, fleet: Fleet, look: HostObservation) -> None:
        error = None
        try:
            copy_missing(fleet.link(look.host), fleet.inventory)
        except Exception as failure:  # noqa: BLE001 - it becomes the evidence of backup_overdue
            error = described(failure)
        self._tried[look.host.name] = _Tried(self._clock(), _wanted(fleet.inventory, look), error)

    def verdicts(self, inventory: Inventory, look: HostObservation) -> list[RuleResult]:
        last, host = self._tried.get(look.host.name), look.host.name
        if not inventory.policies.backup.to or look.seen.downed or (last and not last.error):
            return []
        if last is None or last.error is None or look.seen.report is None:
            return [BlindSpot(host, AlertName.BACKUP_OVERDUE, _SUBJECT)]
        return [
            Finding(
                name=AlertName.BACKUP_OVERDUE,
                severity=Severity.WARNING,
                host=host,
                subject=_SUBJECT,
                summary=f"A snapshot is only on the host: it could not be copied to {inventory.policies.backup.to}.",
                evidence=last.error,
                fix=f"Mend `to` in policies/backup.yaml, then see `fleetmem backup list --limit {host}`.",
            )
        ]


def _wanted(inventory: Inventory, look: HostObservation) -> object:
    report = look.seen.report
    return inventory.policies.backup.to, report and report.last_snapshot_at
