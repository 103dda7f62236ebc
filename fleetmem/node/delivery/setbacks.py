"""One write's failed attempts so far: when it is tried next, and when it is given up."""

from dataclasses import dataclass

from fleetmem.node import backoff
from fleetmem.node.delivery.verdict import Decision

MOST_ATTEMPTS = 3
MOST_STALLS = 20  # how often a write may break a gateway that answers other calls
MOST_CRASHES = 8  # how often the runner may die with no other write in it
_FEWEST_STALLS, _LONGEST_STALL = 2, 25.0  # so that the agent's next write waits less than a minute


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
            self.most_answers, self.stalled_since = answers, None
            self.count = self.stalls = self.crashes = 0

    def note(self, decision: Decision, now: float) -> None:
        self.count += 1
        self.suspect = decision is Decision.CRASH
        self.crashes += self.suspect and self.alone
        if decision is Decision.STALL:
            self.stalls += 1
            self.stalled_since = now if self.stalled_since is None else self.stalled_since
        else:
            self.stalled_since = None
        self.due = now + backoff.delay(self.stalls if decision is Decision.STALL else self.count)

    def stalled_long(self, now: float) -> bool:
        """Whether one more stall is the last, if the write's own text is shown to be its cause."""
        since = self.stalled_since
        return since is not None and self.stalls >= _FEWEST_STALLS and now - since >= _LONGEST_STALL

    def exhausted(self, decision: Decision, attempts: int) -> bool:
        """`attempts` counts those spent before this one."""
        return (
            decision in (Decision.PARK, Decision.GIVE_UP)
            or (decision is Decision.RETRY and attempts + 1 >= MOST_ATTEMPTS)
            or self.crashes >= MOST_CRASHES
            or self.stalls >= MOST_STALLS
        )
