"""One look at one host: a single round trip that injects, and fetches the report, events and usage."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import Any

from fleetmem.alerts.past import Past
from fleetmem.checks.host import check_host
from fleetmem.checks.verdict import Check, Status
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.verify import verify_unmanaged
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.requests import Events, GetEvents, GetUsage, GetWindows, Inject, Request
from fleetmem.protocol.windows import WindowRecord
from fleetmem.watch.background import described
from fleetmem.watch.keyring import Keyring, Supply
from fleetmem.watch.spending import DAYS_SHOWN, Ledger, start_of_days

_EVENT_PAGES = 10  # in one look; the rest wait for the next
_WINDOWS_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class Look:
    host: Host
    asked_at: float
    seen: Observation
    skew: float = 0.0  # add it to a time of the node's to get the controller's
    checks: tuple[Check, ...] = ()
    events: tuple[Events, ...] = ()
    references: tuple[str, ...] = ()  # the secrets of the spec last seen applied
    supply: Supply = field(default_factory=Supply)  # without the values
    ledger: Ledger | None = None
    windows: tuple[WindowRecord, ...] | None = None


@dataclass(frozen=True)
class Looker:
    fleet: Fleet
    keyring: Keyring
    clock: Callable[[], float]
    zone: tzinfo

    def look(self, host: Host, previous: Look | None, past: Past, paused: bool) -> Look:
        """Never raises: a reply that makes no sense is a finding about that host."""
        blank = Look(host=host, asked_at=self.clock(), seen=Observation(host=host.name))
        if previous is not None:
            blank = replace(
                blank, references=previous.references, ledger=previous.ledger, windows=previous.windows
            )
        try:
            if not host.managed:
                return self._unmanaged(blank)
            return self._managed(blank, previous, past, inject=not paused)
        except Exception as error:  # noqa: BLE001 - it becomes the evidence of host_down
            return unusable(blank, error)

    def _unmanaged(self, look: Look) -> Look:
        checks = tuple(verify_unmanaged(self.fleet, look.host))
        if all(check.status is Status.UNKNOWN for check in checks):
            why = f"{checks[0].actual} ({checks[0].evidence})" if checks else "No check could be made."
            return replace(look, seen=Observation(host=look.host.name, unreachable=why))
        return replace(look, checks=checks)

    def _managed(self, look: Look, previous: Look | None, past: Past, inject: bool) -> Look:
        link = self.fleet.link(look.host)
        ledger = look.ledger or Ledger(start_of_days(DAYS_SHOWN, look.asked_at, self.zone))
        supply = self.keyring.supply(look.references) if inject and not past.left_alone else Supply()
        asked: list[Request[Any]] = [
            GetEvents(journal_id=past.journal_id, after=past.after),
            GetUsage(since=ledger.since),
        ]
        if supply.values:
            asked.append(Inject(secrets=supply.values))
        seen, replies = link.observe_with(*asked)
        skew = self.clock() - seen.report.at if seen.report else 0.0

        references = tuple(seen.applied.sidecar.injected_references) if seen.applied else look.references
        if seen.report is None or replies is None:
            return replace(_checked(look, seen), references=references, supply=replace(supply, values={}))
        report = seen.report
        if inject and (references != look.references or past.left_alone):
            supply = self.keyring.supply(references)
            if supply.values:
                link.call(Inject(secrets=supply.values))
        if supply.values and not supply.problem and report.missing_secrets:
            seen = link.observe()  # that report is from before the secrets arrived

        pages: list[Events] = [replies[0]]
        while pages[-1].more and pages[-1].events and len(pages) < _EVENT_PAGES:
            pages.append(
                link.call(GetEvents(journal_id=pages[-1].journal_id, after=pages[-1].events[-1].seq))
            )
        windows = look.windows
        if windows is None or _window_marks(report) != _window_marks(
            previous.seen.report if previous else None
        ):
            windows = link.call(GetWindows(limit=_WINDOWS_SHOWN)).windows
        return replace(
            _checked(look, seen),
            skew=skew,
            events=tuple(pages),
            references=references,
            supply=replace(supply, values={}),
            ledger=ledger.updated(replies[1].rows, report.at, self.zone),
            windows=windows,
        )


def unusable(look: Look, error: Exception) -> Look:
    seen = Observation(host=look.host.name, unreachable=f"Its reply could not be used: {described(error)}")
    return replace(look, seen=seen, checks=(), events=())


def _checked(look: Look, seen: Observation) -> Look:
    """Against the spec last applied: an edit changes nothing until the operator applies it."""
    applied = seen.report.spec if seen.report else seen.applied
    checks = check_host(applied, seen) if applied and not seen.downed else []
    return replace(look, seen=seen, checks=tuple(checks))


def _window_marks(report: NodeReport | None) -> object:
    return report and (report.window and report.window.id, report.last_digest, report.last_snapshot_at)
