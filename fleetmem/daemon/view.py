"""What the controller knows after a pass, for the status page and the metrics. Never changed in place."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

from fleetmem.alerts.history import HostHistory
from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.write_times import Usual
from fleetmem.daemon.observe.host import HostObservation
from fleetmem.daemon.observe.host_state import HostState, standing_of
from fleetmem.daemon.observe.spending import Spending
from fleetmem.daemon.state.state import Pause

_QUEUE_SAMPLES = 120


@dataclass(frozen=True, kw_only=True)
class HostView:
    look: HostObservation
    history: HostHistory
    usual: Usual = field(default_factory=dict)
    queue_depths: tuple[int, ...] = ()  # one for each look
    pause: Pause | None = None
    pending: tuple[str, ...] = ()  # edits that wait for `apply`
    next_digest: float | None = None
    fast_ratio: float = 0.0
    full_percent: int = 100
    deep_look_is_on: bool = False

    @property
    def name(self) -> str:
        return self.look.host.name

    @property
    def standing(self) -> HostState:
        return standing_of(self.look.host, self.look.seen)

    def depths_after(self, look: HostObservation) -> tuple[int, ...]:
        report = look.seen.report
        return (*self.queue_depths, report.journal.queued)[-_QUEUE_SAMPLES:] if report else self.queue_depths


@dataclass(frozen=True, kw_only=True)
class FleetView:
    at: float | None  # None until the first pass has ended
    interval: float
    zone: tzinfo
    hosts: tuple[HostView, ...] = ()
    unseen: tuple[str, ...] = ()  # hosts whose first look has yet to return
    alerts: tuple[Alert, ...] = ()  # the firing ones
    spending: Mapping[str, Spending] = field(default_factory=dict)  # retired hosts included
    spending_unknown: tuple[str, ...] = ()  # hosts whose spending of today has not been seen
    undelivered: int = 0
    sending_problems: tuple[str, ...] = ()
