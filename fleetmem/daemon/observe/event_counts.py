"""Counts events for the metrics."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from fleetmem.protocol.events import CapHit, Event, RunnerExited, Work, WriteFinished, WriteParked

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
