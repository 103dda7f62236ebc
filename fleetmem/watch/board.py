"""What the controller knows after a pass, for the status page and the metrics. Never changed in place."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.past import Past
from fleetmem.alerts.write_times import Usual
from fleetmem.protocol.events import CapHit, Event, RunnerExited, Work, WriteFinished, WriteParked
from fleetmem.watch.look import Look
from fleetmem.watch.standing import Standing, standing_of
from fleetmem.watch.state import Pause

WRITE_BOUNDS = (0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 60.0, 120.0, float("inf"))
_QUEUE_SAMPLES = 120


@dataclass(frozen=True)
class Tally:
    """A host's events since this controller started."""

    writes_within: Counter[tuple[Work, float]] = field(default_factory=Counter)  # cumulative, by upper bound
    write_seconds: Mapping[Work, float] = field(default_factory=dict)
    cap_hits: Counter[bool] = field(default_factory=Counter)  # by whether a retry recovered
    parked: int = 0
    exits: int = 0

    def plus(self, events: Iterable[Event]) -> "Tally":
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
        return Tally(within, seconds, hits, parked, exits)


@dataclass(frozen=True, kw_only=True)
class HostView:
    look: Look
    past: Past
    usual: Usual = field(default_factory=dict)
    tally: Tally = field(default_factory=Tally)
    queue_depths: tuple[int, ...] = ()  # one for each look
    pause: Pause | None = None
    pending: tuple[str, ...] = ()  # edits that wait for `apply`
    next_digest: float | None = None
    fast_ratio: float = 0.0

    @property
    def name(self) -> str:
        return self.look.host.name

    @property
    def standing(self) -> Standing:
        return standing_of(self.look.host, self.look.seen)

    def depths_after(self, look: Look) -> tuple[int, ...]:
        report = look.seen.report
        return (*self.queue_depths, report.journal.queued)[-_QUEUE_SAMPLES:] if report else self.queue_depths


@dataclass(frozen=True, kw_only=True)
class Board:
    at: float | None  # None until the first pass has ended
    interval: float
    zone: tzinfo
    hosts: tuple[HostView, ...] = ()
    unseen: tuple[str, ...] = ()  # hosts whose first look has yet to return
    alerts: tuple[Alert, ...] = ()  # the firing ones
    undelivered: int = 0
    sending_problems: tuple[str, ...] = ()
