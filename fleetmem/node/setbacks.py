"""One write's failed attempts so far: when it is tried next, and when it is given up."""

from dataclasses import dataclass

from fleetmem.node import backoff
from fleetmem.node.verdict import Ruling

MOST_ATTEMPTS = 3
MOST_STALLS = 20  # how often a write may break a gateway that answers other calls
MOST_CRASHES = 8  # how often the runner may die with no other write in it
# An embedder that takes other texts has no slow or busy days for one of them, so this comes sooner.
_MOST_EMBEDDER_STALLS, _LONGEST_EMBEDDER_STALL = 3, 25.0


@dataclass
class Setbacks:
    count: int = 0
    stalls: int = 0
    crashes: int = 0
    stalled_since: float | None = None
    most_answers: int = 0  # that one attempt has got
    paid: bool = False  # whether any attempt got a new answer
    suspect: bool = False  # the runner died during its last attempt
    alone: bool = False  # no other write was in flight during its last attempt
    due: float = 0.0

    def note_answers(self, answers: int, paid: bool) -> None:
        """A write that gets further each time, as under a rate limit, starts afresh."""
        self.paid |= paid
        if answers > self.most_answers:
            self.most_answers, self.count, self.stalls, self.stalled_since = answers, 0, 0, None

    def note(self, ruling: Ruling, now: float) -> None:
        self.count += 1
        self.suspect = ruling is Ruling.CRASH
        self.crashes += self.suspect and self.alone
        if ruling is Ruling.STALL:
            self.stalls += 1
            self.stalled_since = now if self.stalled_since is None else self.stalled_since
        else:
            self.stalled_since = None
        self.due = now + backoff.delay(self.stalls if ruling is Ruling.STALL else self.count)

    def exhausted(self, ruling: Ruling, attempts: int, now: float, *, at_embedder: bool) -> bool:
        """`attempts` counts those spent before this one."""
        stalled_for = 0.0 if self.stalled_since is None else now - self.stalled_since
        return (
            ruling is Ruling.PARK
            or (ruling is Ruling.RETRY and attempts + 1 >= MOST_ATTEMPTS)
            or self.crashes >= MOST_CRASHES
            or self.stalls >= MOST_STALLS
            or (
                at_embedder
                and self.stalls >= _MOST_EMBEDDER_STALLS
                and stalled_for >= _LONGEST_EMBEDDER_STALL
            )
        )
