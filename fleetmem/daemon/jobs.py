"""What is done for a host now and then, beside the passes: the deep look, provider loads, and copying snapshots."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial

from fleetmem.alerts.finding import BlindSpot, Finding
from fleetmem.alerts.rules.input import RuleResult
from fleetmem.background import described, in_background
from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.windows.copies import copy_missing
from fleetmem.daemon.deep_looks import next_attempt
from fleetmem.daemon.observe.profiles import load_providers
from fleetmem.daemon.state.state import DeepLookAttempt, State
from fleetmem.daemon.view import HostObservation, HostView
from fleetmem.inventory.model import Inventory
from fleetmem.protocol.requests import RunCanary

_PASSES_BETWEEN_COPIES = 10  # after one that failed
_SUBJECT = "copy"
_Job = Callable[[], None]


@dataclass(frozen=True)
class _CopyAttempt:
    at: float
    wanted: object
    error: str | None


class Jobs:
    """Each job runs only once at a time."""

    def __init__(
        self, state: State, fleet: Callable[[], Fleet], clock: Callable[[], float], log: Callable[[str], None]
    ) -> None:
        self._state, self._fleet, self._clock, self._log = state, fleet, clock, log
        self._started: dict[str, Future[None]] = {}
        self._one_deep_look = threading.Lock()
        # Not stored, so each controller begins by asking what is missing.
        self._copies: dict[str, _CopyAttempt] = {}

    def start_due(self, views: Iterable[HostView], in_round: Collection[str], now: float) -> int:
        """Returns how many it started."""
        # Before their records are read:
        running = {name for name, job in self._started.items() if not job.done()}
        due = {name: job for view in views for name, job in self._due(view, view.name in in_round, now)}
        for name in due.keys() - running:
            self._started[name] = in_background(name, partial(self._run, name, due[name]))
        return len(due.keys() - running)

    def wait(self) -> None:
        wait(list(self._started.values()))

    def copy_results(self, inventory: Inventory, observed: HostObservation) -> list[RuleResult]:
        last, host = self._copies.get(observed.host.name), observed.host.name
        if not inventory.policies.backup.to or observed.seen.downed or (last and not last.error):
            return []
        if last is None or last.error is None or observed.seen.report is None:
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

    def _due(self, view: HostView, in_round: bool, now: float) -> Iterator[tuple[str, _Job]]:
        name, fleet = view.name, self._fleet()
        attempt = next_attempt(view, self._state.deep_looks.get(name), now)
        if attempt and not in_round:
            yield f"the deep look at {name}", partial(self._deep_look, name, attempt)
        if self._copy_is_due(fleet.inventory, view) and not in_round:
            yield f"copying the snapshots of {name}", partial(self._copy, fleet, view.observed)
        if to_load := view.observed.profiles.to_load:
            link = fleet.link(view.observed.host)
            yield f"loading the providers of {name}", partial(load_providers, link, to_load, self._state, now)

    def _run(self, name: str, job: _Job) -> None:
        try:
            job()
        except Exception as error:  # noqa: BLE001 - it stays due, so the next pass starts it again
            self._log(f"{name} failed: {described(error)}")

    def _deep_look(self, name: str, attempt: DeepLookAttempt) -> None:
        """One host at a time, since hosts that were applied together fall due together, often on one gateway."""
        with self._one_deep_look:
            fleet = self._fleet()
            if name not in fleet.inventory.hosts or name in self._state.pauses_at(self._clock()):
                return
            self._state.deep_looks.put(attempt, name)  # first, so that no crash has it paid for again
            try:
                result = fleet.link(fleet.inventory.hosts[name]).call(RunCanary())
                error = result.evidence if result.passed is None else None
            except Exception as failure:  # noqa: BLE001 - it becomes the evidence of cannot_check
                error = described(failure)
            self._state.deep_looks.put(attempt.model_copy(update={"error": error}), name)

    def _copy_is_due(self, inventory: Inventory, view: HostView) -> bool:
        last = self._copies.get(view.name)
        if not inventory.policies.backup.to or view.report is None or view.report.window:
            return False
        if last is None or last.wanted != _copy_wanted(inventory, view.observed):
            return True
        pause = _PASSES_BETWEEN_COPIES * inventory.policies.alerts.interval.total_seconds()
        return last.error is not None and abs(self._clock() - last.at) >= pause

    def _copy(self, fleet: Fleet, observed: HostObservation) -> None:
        """The snapshots that no controller saw to the end: those of a repair, or of a window that outlived it."""
        error = None
        try:
            copy_missing(fleet.link(observed.host), fleet.inventory)
        except Exception as failure:  # noqa: BLE001 - it becomes the evidence of backup_overdue
            error = described(failure)
        wanted = _copy_wanted(fleet.inventory, observed)
        self._copies[observed.host.name] = _CopyAttempt(self._clock(), wanted, error)


def _copy_wanted(inventory: Inventory, observed: HostObservation) -> object:
    report = observed.seen.report
    return inventory.policies.backup.to, report and report.last_snapshot_at
