"""One look at one host: a single round trip that injects, and fetches the report, events and usage."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from fleetmem.alerts.history import HostHistory, with_events
from fleetmem.checks.host import check_host
from fleetmem.checks.missed_digest import with_missed_digest
from fleetmem.checks.verdict import Check, Status
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.state.profiled_hosts import declares_profiles
from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.verify import verify_unmanaged
from fleetmem.daemon.background import described
from fleetmem.daemon.observe.event_counts import EventCounts
from fleetmem.daemon.observe.peers import Peers
from fleetmem.daemon.observe.probes import probed
from fleetmem.daemon.observe.profiles import ProfilesSeen, check_profiles
from fleetmem.daemon.observe.secrets import SecretCache, SuppliedSecrets
from fleetmem.daemon.observe.spending import DAYS_SHOWN, HostSpending, start_of_days
from fleetmem.daemon.observe.wikis import checked_wikis
from fleetmem.daemon.state.state import ProviderLoads
from fleetmem.errors import FleetmemError
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.inventory.model import Host, Inventory
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.protocol.requests import Events, GetEvents, GetUsage, GetWindows, Inject, Request
from fleetmem.protocol.windows import WindowRecord

_EVENTS_AT_ONCE = 4000  # in the whole fleet, to bound the memory that catching up takes
_EVENT_PAGES = 1000  # in one look; the rest wait for the next
_WINDOWS_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class HostObservation:
    host: Host
    asked_at: float
    seen: Observation
    skew: float = 0.0  # add it to a time of the node's to get the controller's
    checks: tuple[Check, ...] = ()
    profiles: ProfilesSeen = field(default_factory=ProfilesSeen)
    profiles_unseen: str | None = None  # why its Hermes profiles could not be checked
    history: HostHistory  # with the events that this look fetched
    tally: EventCounts = field(default_factory=EventCounts)
    references: tuple[str, ...] = ()  # the secrets of the spec last seen applied
    supply: SuppliedSecrets = field(default_factory=SuppliedSecrets)  # without the values
    ledger: HostSpending | None = None
    windows: tuple[WindowRecord, ...] | None = None


@dataclass(frozen=True)
class HostObserver:
    fleet: Fleet
    keyring: SecretCache
    clock: Callable[[], float]
    peers: Peers
    grants: Grants
    state_folder: Path
    provider_loads: Mapping[str, ProviderLoads]

    def look(
        self, host: Host, previous: HostObservation | None, history: HostHistory, paused: bool
    ) -> HostObservation:
        """Never raises: a reply that makes no sense is a finding about that host."""
        blank = HostObservation(
            host=host, history=history, asked_at=self.clock(), seen=Observation(host=host.name)
        )
        if previous is not None:
            kept = {name: getattr(previous, name) for name in ("references", "tally", "ledger", "windows")}
            blank = replace(blank, **kept)
        try:
            if not host.managed:
                return self._unmanaged(blank)
            look = self._managed(blank, previous, inject=not paused) if host.spec else blank
            look = look if paused else self._with_probes(look)
            if declares_profiles(self.fleet.inventory, host):
                return self._with_profiles(look, paused)
            return (
                replace(look, history=look.history.model_copy(update={"wikis": ()}))
                if history.wikis
                else look
            )
        except Exception as error:  # noqa: BLE001 - it becomes the evidence of host_down
            return unusable(blank, error)

    def _supply(self, host: Host, references: Sequence[str]) -> SuppliedSecrets:
        try:
            self.grants.require(host, references)
        except FleetmemError as error:
            return SuppliedSecrets(problem=str(error))
        return self.keyring.supply(references)

    def _limits(self, host: Host) -> Thresholds:
        return self.fleet.inventory.policies.alerts.for_host(host.name, host.groups)

    def _unmanaged(self, look: HostObservation) -> HostObservation:
        checks = tuple(verify_unmanaged(self.fleet, look.host))
        if all(check.status is Status.UNKNOWN for check in checks):
            why = f"{checks[0].actual} ({checks[0].evidence})" if checks else "No check could be made."
            return replace(look, seen=Observation(host=look.host.name, unreachable=why))
        return replace(look, checks=checks)

    def _with_probes(self, look: HostObservation) -> HostObservation:
        host, report, last = look.host, look.seen.report, look.history.probed
        suite = self._limits(host).recall.probes
        if suite and not (report and report.state is NodeState.SERVING and not report.meter.outage):
            return look  # other alerts tell of that
        result = suite and probed(self.fleet, host, suite, last, look.asked_at)
        return (
            look
            if result == last
            else replace(look, history=look.history.model_copy(update={"probed": result}))
        )

    def _with_profiles(self, look: HostObservation, paused: bool) -> HostObservation:
        # An agent needs its keys even while its node is dead.
        if look.host.spec and (look.seen.applied is None or look.seen.downed):
            return look  # the host does not answer, or it is left alone
        link = self.fleet.link(look.host)
        supply, loads = (
            partial(self._supply, look.host),
            self.provider_loads.get(look.host.name, ProviderLoads()),
        )
        try:
            seen = check_profiles(link, supply, paused, self._limits(look.host), loads.agents, look.asked_at)
        except FleetmemError as error:
            if isinstance(error, HostUnreachableError) and look.host.spec is None:
                return replace(look, seen=Observation(host=look.host.name, unreachable=str(error)))
            return replace(look, profiles_unseen=str(error))
        wikis = checked_wikis(link, seen.wikis, look.history.wikis, self.state_folder, look.asked_at)
        history = look.history.model_copy(update={"wikis": wikis})
        return replace(look, checks=(*look.checks, *seen.checks), profiles=seen, history=history)

    def _managed(
        self, look: HostObservation, previous: HostObservation | None, inject: bool
    ) -> HostObservation:
        link, history, zone = (
            self.fleet.link(look.host),
            look.history,
            self.fleet.inventory.policies.digest.zone,
        )
        ledger = look.ledger or HostSpending(start_of_days(DAYS_SHOWN, look.asked_at, zone))
        supply = (
            self._supply(look.host, look.references)
            if inject and not history.left_alone
            else SuppliedSecrets()
        )
        asked: list[Request[Any]] = [self._events_after(history), GetUsage(since=ledger.since)]
        if supply.is_whole:
            asked.append(Inject(secrets=supply.values))
        seen, replies = link.observe_with(*asked)
        report = seen.report
        references = tuple(seen.applied.sidecar.injected_references) if seen.applied else look.references
        if report is None or replies is None:
            return replace(
                self._checked(look, seen), references=references, supply=replace(supply, values={})
            )
        look = replace(
            look, skew=self.clock() - report.at, ledger=ledger.updated(replies[1].rows, report.at, zone)
        )
        try:
            # Only the node knows which spec was applied last, so the first look takes a second trip.
            if inject and (references != look.references or history.left_alone):
                supply = self._supply(look.host, references)
                if supply.is_whole and link.call(Inject(secrets=supply.values)).changed:
                    seen = link.observe()
            if previous is None or _window_marks(report) != _window_marks(previous.seen.report):
                look = replace(look, windows=link.call(GetWindows(limit=_WINDOWS_SHOWN)).windows)
            look = self._with_events(look, link, replies[0], report)
        except FleetmemError as error:  # the host has just answered, so it is the node that has gone
            seen = seen.model_copy(update={"report": None, "unreachable": str(error)})
        return replace(self._checked(look, seen), references=references, supply=replace(supply, values={}))

    def _checked(self, look: HostObservation, seen: Observation) -> HostObservation:
        """Against the spec last applied: an edit changes nothing until the operator applies it."""
        applied = seen.report.spec if seen.report else seen.applied
        checks = check_host(applied, seen) if applied and not seen.downed else []
        checks = with_missed_digest(checks, seen.report, self.fleet.inventory, look.host)
        return replace(look, seen=seen, checks=tuple(checks))

    def _events_after(self, history: HostHistory) -> GetEvents:
        limit = max(_EVENTS_AT_ONCE // len(self.fleet.inventory.hosts), 50)
        return GetEvents(journal_id=history.journal_id, after=history.after, limit=limit)

    def _with_events(
        self, look: HostObservation, link: NodeLink, page: Events, report: NodeReport
    ) -> HostObservation:
        host, history, tally = look.host, look.history, look.tally
        limits = self._limits(host)
        peers = self.peers.of(host.name, report.spec.sidecar.models_key)
        for left in reversed(range(_EVENT_PAGES)):
            history = with_events(history, page.journal_id, page.events, peers, limits, self.clock())
            tally = tally.plus(page.events)
            if not (page.more and left):
                break
            page = link.call(self._events_after(history))
        return replace(look, history=history, tally=tally)


def watched_hosts(inventory: Inventory) -> list[Host]:
    return [host for host in inventory.hosts.values() if host.spec or declares_profiles(inventory, host)]


def unusable(look: HostObservation, error: Exception) -> HostObservation:
    seen = Observation(host=look.host.name, unreachable=f"Its reply could not be used: {described(error)}")
    return replace(look, seen=seen, checks=())


def _window_marks(report: NodeReport | None) -> object:
    return report and (report.window and report.window.id, report.last_digest, report.last_snapshot_at)
