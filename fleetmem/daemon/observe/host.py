"""Observes one host: a single round trip that injects, and fetches the report, events and usage."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from fleetmem.alerts.history import HostHistory, with_events
from fleetmem.background import described
from fleetmem.checks.host import check_host
from fleetmem.checks.upkeep import with_missed_digest
from fleetmem.checks.verdict import Status
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.install.lifecycle import restart_if_dead
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.state.placements import declares_profiles
from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.verify import verify_unmanaged
from fleetmem.daemon.assess import Peers
from fleetmem.daemon.observe import samples
from fleetmem.daemon.observe.daily import checked_wikis, probed
from fleetmem.daemon.observe.profiles import check_profiles
from fleetmem.daemon.observe.secrets import FetchedSecrets, SecretCache
from fleetmem.daemon.observe.spending import DAYS_SHOWN, HostSpending, start_of_days
from fleetmem.daemon.state.state import ProviderLoads
from fleetmem.daemon.view import HostObservation
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.protocol.requests import Events, GetEvents, GetUsage, GetWindows, Inject, Request

_EVENTS_AT_ONCE = 4000  # in the whole fleet, to bound the memory that catching up takes
_EVENT_PAGES = 1000  # in one pass; the rest wait for the next
_MOST_WINDOWS = 2000


@dataclass(frozen=True)
class HostObserver:
    fleet: Fleet
    secrets: SecretCache
    clock: Callable[[], float]
    peers: Peers
    grants: Grants
    state_folder: Path
    provider_loads: Mapping[str, ProviderLoads]

    def observe(
        self, host: Host, previous: HostObservation | None, history: HostHistory, paused: bool
    ) -> HostObservation:
        """Never raises: a reply that makes no sense is a finding about that host."""
        blank = HostObservation(
            host=host, history=history, asked_at=self.clock(), seen=Observation(host=host.name)
        )
        if previous is not None:
            kept = ("references", "event_counts", "spending")
            blank = replace(blank, **{name: getattr(previous, name) for name in kept})
        try:
            if not host.managed:
                return self._unmanaged(blank)
            observed = self._managed(blank, previous, may_act=not paused) if host.spec else blank
            observed = observed if paused else self._with_probes(observed)
            if declares_profiles(self.fleet.inventory, host):
                return self._with_profiles(observed, paused)
            return _with_history(observed, wikis=())
        except Exception as error:  # noqa: BLE001 - it becomes the evidence of host_down
            return unusable(blank, error)

    def _fetch_secrets(self, host: Host, references: Sequence[str]) -> FetchedSecrets:
        try:
            self.grants.require(host, references)
        except FleetmemError as error:
            return FetchedSecrets(problem=str(error))
        return self.secrets.fetch(references)

    def _unmanaged(self, observed: HostObservation) -> HostObservation:
        checks = tuple(verify_unmanaged(self.fleet, observed.host))
        if all(check.status is Status.UNKNOWN for check in checks):
            why = f"{checks[0].actual} ({checks[0].evidence})" if checks else "No check could be made."
            return _unreachable(observed, why)
        return replace(observed, checks=checks)

    def _with_probes(self, observed: HostObservation) -> HostObservation:
        host, report, last = observed.host, observed.seen.report, observed.history.probed
        suite = self.fleet.inventory.thresholds(host).recall.probes
        if suite and not (report and report.state is NodeState.SERVING and not report.meter.outage):
            return observed  # other alerts tell of that
        result = suite and probed(self.fleet, host, suite, last, observed.asked_at)
        return _with_history(observed, probed=result)

    def _with_profiles(self, observed: HostObservation, paused: bool) -> HostObservation:
        # An agent needs its keys even while its node is dead.
        if observed.host.spec and (observed.seen.applied is None or observed.seen.downed):
            return observed  # the host does not answer, or it is out of service
        link = self.fleet.link(observed.host)
        fetch = partial(self._fetch_secrets, observed.host)
        loads = self.provider_loads.get(observed.host.name, ProviderLoads())
        limits = self.fleet.inventory.thresholds(observed.host)
        try:
            seen = check_profiles(link, fetch, paused, limits, loads.agents, observed.asked_at)
        except FleetmemError as error:
            if isinstance(error, HostUnreachableError) and observed.host.spec is None:
                return _unreachable(observed, str(error))
            return replace(observed, profiles_unseen=str(error))
        wikis = checked_wikis(link, seen.wikis, observed.history.wikis, self.state_folder, observed.asked_at)
        observed = _with_history(observed, wikis=wikis)
        return replace(observed, checks=(*observed.checks, *seen.checks), profiles=seen)

    def _managed(
        self, observed: HostObservation, previous: HostObservation | None, may_act: bool
    ) -> HostObservation:
        link, history = self.fleet.link(observed.host), observed.history
        zone = self.fleet.inventory.policies.digest.zone
        spending = observed.spending or HostSpending(start_of_days(DAYS_SHOWN, observed.asked_at, zone))
        fetched = FetchedSecrets()
        if may_act and not history.left_alone:
            fetched = self._fetch_secrets(observed.host, observed.references)
        asked: list[Request[Any]] = [self._events_after(history), GetUsage(since=spending.since)]
        if fetched.is_whole:
            asked.append(Inject(secrets=fetched.values))
        seen, replies = link.observe_with(*asked)
        report = seen.report
        references = tuple(seen.applied.injected_references) if seen.applied else observed.references
        if report is None or replies is None:
            # This pass still reports it as down, so that no death goes untold.
            observed = replace(observed, restart=restart_if_dead(link, seen) if may_act else None)
            return self._checked(observed, seen, references, fetched)
        skew = self.clock() - report.at
        before, now = previous.seen.report if previous else None, observed.asked_at
        readings = (*samples.of_usage(replies[1].rows), *samples.of_report(report, before, now))
        observed = replace(
            observed,
            skew=skew,
            spending=spending.updated(replies[1].rows, report.at, zone),
            samples=samples.with_readings({}, readings, now),
        )
        try:
            # Only the node knows which spec was applied last, so the first pass takes a second trip.
            if may_act and (references != observed.references or history.left_alone):
                fetched = self._fetch_secrets(observed.host, references)
                if fetched.is_whole and link.call(Inject(secrets=fetched.values)).changed:
                    seen = link.observe()
            if before is None or _window_marks(report) != _window_marks(before):
                observed = replace(observed, windows=link.call(_windows_after(before, report)).windows)
            observed = self._with_events(observed, link, replies[0], report)
        except FleetmemError as error:  # the host has just answered, so it is the node that has gone
            seen = seen.model_copy(update={"report": None, "unreachable": str(error)})
        return self._checked(observed, seen, references, fetched)

    def _checked(
        self,
        observed: HostObservation,
        seen: Observation,
        references: tuple[str, ...],
        fetched: FetchedSecrets,
    ) -> HostObservation:
        """Against the spec last applied: an edit changes nothing until the operator applies it."""
        applied = seen.report.spec if seen.report else seen.applied
        checks = check_host(applied, seen) if applied and not seen.downed else []
        checks = with_missed_digest(checks, seen.report, self.fleet.inventory, observed.host)
        return replace(
            observed,
            seen=seen,
            checks=tuple(checks),
            references=references,
            secret_problem=fetched.problem,
            vault_outage=fetched.vault_outage,
        )

    def _events_after(self, history: HostHistory) -> GetEvents:
        limit = max(_EVENTS_AT_ONCE // len(self.fleet.inventory.hosts), 50)
        return GetEvents(journal_id=history.journal_id, after=history.after, limit=limit)

    def _with_events(
        self, observed: HostObservation, link: NodeLink, page: Events, report: NodeReport
    ) -> HostObservation:
        host, history, event_counts = observed.host, observed.history, observed.event_counts
        limits = self.fleet.inventory.thresholds(host)
        peers, taken = self.peers.of(host.name, report.spec.sidecar.models_key), observed.samples
        for left in reversed(range(_EVENT_PAGES)):
            taken = samples.with_readings(
                taken, samples.of_events(page.events, observed.skew), observed.asked_at
            )
            history = with_events(history, page.journal_id, page.events, peers, limits, self.clock())
            event_counts = event_counts.plus(page.events)
            if not (page.more and left):
                break
            page = link.call(self._events_after(history))
        return replace(observed, history=history, event_counts=event_counts, samples=taken)


def watched_hosts(inventory: Inventory) -> list[Host]:
    return [host for host in inventory.hosts.values() if host.spec or declares_profiles(inventory, host)]


def unusable(observed: HostObservation, error: Exception) -> HostObservation:
    return _unreachable(observed, f"Its reply could not be used: {described(error)}")


def _unreachable(observed: HostObservation, why: str) -> HostObservation:
    return replace(observed, seen=Observation(host=observed.host.name, unreachable=why), checks=())


def _with_history(observed: HostObservation, **changes: object) -> HostObservation:
    return replace(observed, history=observed.history.model_copy(update=changes))


def _window_marks(report: NodeReport) -> object:
    return report.window, report.last_window, report.last_digest, report.last_snapshot_at


def _windows_after(before: NodeReport | None, report: NodeReport) -> GetWindows:
    """Those that have begun or may have changed since the earlier report."""
    since = report.at - samples.KEPT[samples.HOUR]
    if before:
        since = (before.window.started if before.window else before.at) - samples.MINUTE
    return GetWindows(limit=_MOST_WINDOWS, since=since)
