"""What the controller knows after a pass, for the console and the metrics. Never changed in place."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import TYPE_CHECKING

from fleetmem.alerts.finding import Silence
from fleetmem.alerts.history import HostHistory
from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.write_times import Usual
from fleetmem.checks.verdict import Check
from fleetmem.daemon.observe.host_state import HostState, host_state_of
from fleetmem.daemon.observe.samples import Samples
from fleetmem.daemon.observe.spending import HostSpending, Spending
from fleetmem.daemon.state.state import stale_after
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.inventory.model import Host, has_node
from fleetmem.protocol.events import CapHit, Event, RunnerExited, Work, WriteFinished, WriteParked
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.windows import WindowRecord

if TYPE_CHECKING:
    from fleetmem.hermes.comparison import ProfileComparison
    from fleetmem.hermes.memory_files import Budget
    from fleetmem.hermes.spec import WikiSpec

WRITE_BOUNDS = (0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, float("inf"))


@dataclass(frozen=True)
class EventCounts:
    """A host's events since this controller started."""

    writes_within: Counter[tuple[Work, float]] = field(default_factory=Counter)  # cumulative, by upper bound
    write_seconds: Mapping[Work, float] = field(default_factory=dict)
    cap_hits: Counter[bool] = field(default_factory=Counter)  # by whether a retry recovered
    parked: int = 0
    exits: int = 0

    def plus(self, events: Iterable[Event]) -> "EventCounts":
        within, seconds, hits = self.writes_within.copy(), dict(self.write_seconds), self.cap_hits.copy()
        parked, exits = self.parked, self.exits
        for event in events:
            match body := event.body:
                case WriteFinished():
                    within.update((body.work, bound) for bound in WRITE_BOUNDS if body.seconds <= bound)
                    seconds[body.work] = seconds.get(body.work, 0.0) + body.seconds
                case CapHit():
                    hits[body.recovered] += 1
                case WriteParked():
                    parked += 1
                case RunnerExited():
                    exits += 1
        return EventCounts(within, seconds, hits, parked, exits)


@dataclass(frozen=True)
class ProfilesSeen:
    checks: Sequence[Check] = ()
    budgets: Sequence["Budget"] = ()
    wikis: Sequence["WikiSpec"] = ()
    to_load: Sequence["ProfileComparison"] = ()  # those whose provider is due to be loaded


@dataclass(frozen=True, kw_only=True)
class HostObservation:
    """All that one pass found out about one host."""

    host: Host
    asked_at: float
    seen: Observation
    skew: float = 0.0  # add it to a time of the node's to get the controller's
    checks: tuple[Check, ...] = ()
    profiles: ProfilesSeen = field(default_factory=ProfilesSeen)
    profiles_unseen: str | None = None  # why its Hermes profiles could not be checked
    history: HostHistory  # with the events that were just fetched
    event_counts: EventCounts = field(default_factory=EventCounts)
    references: tuple[str, ...] = ()  # the secrets of the spec last seen applied
    secret_problem: str | None = None
    vault_outage: str | None = None
    restart: str | None = None  # what came of starting its dead node again
    spending: HostSpending | None = None
    # For the timeline: what is new in this pass.
    samples: Samples = field(default_factory=dict)
    windows: tuple[WindowRecord, ...] = ()


@dataclass(frozen=True, kw_only=True)
class HostView:
    observed: HostObservation
    history: HostHistory
    limits: Thresholds
    usual: Usual = field(default_factory=dict)
    paused_until: float | None = None
    pause_reason: str = ""
    pending: tuple[str, ...] = ()  # edits that wait for `apply`
    next_digest: float | None = None

    @property
    def name(self) -> str:
        return self.observed.host.name

    @property
    def state(self) -> HostState:
        return host_state_of(self.observed.host, self.observed.seen)

    @property
    def report(self) -> NodeReport | None:
        return self.observed.seen.report

    @property
    def has_node(self) -> bool:
        return has_node(self.observed.host)

    @property
    def is_paused(self) -> bool:
        return self.paused_until is not None

    @property
    def is_out_of_service(self) -> bool:
        """Stopped by `down`, or never applied. It stays so while it is unreachable."""
        return self.history.left_alone


@dataclass(frozen=True, kw_only=True)
class FleetView:
    at: float | None  # None until the first pass has ended
    interval: float
    zone: tzinfo
    hosts: tuple[HostView, ...] = ()
    unseen: tuple[str, ...] = ()  # hosts that have yet to be observed once
    alerts: tuple[Alert, ...] = ()  # the firing ones
    silences: tuple[Silence, ...] = ()
    spending: Mapping[str, Spending] = field(default_factory=dict)  # retired hosts included
    spending_unknown: tuple[str, ...] = ()  # hosts whose spending of today has not been seen
    undelivered: int = 0
    sending_problems: tuple[str, ...] = ()

    @property
    def stale_after(self) -> float:
        return stale_after(self.interval)
