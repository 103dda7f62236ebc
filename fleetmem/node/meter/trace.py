"""What the meter saw of one attempt or one digest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

from fleetmem.node.meter.answers import Failure, Tokens
from fleetmem.node.meter.context import Messages


class Purpose(Enum):
    WRITE = auto()
    DIGEST = auto()
    DEEP_LOOK = auto()  # a write that only tests the models


@dataclass
class Trace:
    purpose: Purpose
    agent: str | None
    stages: set[str] = field(default_factory=set)  # those that got a whole answer
    failure: Failure | None = None  # the first call that the meter gave up on
    failed_stage: str | None = None
    # The prompt of that call, if the gateway broke on it for no known cause.
    failed_prompt: Messages | None = field(default=None, repr=False)
    retry_seconds: float = 0.0  # spent on answers that were thrown away, and on trials
    calls: list[tuple[Tokens, bool]] = field(default_factory=list)  # the paid ones, and whether each embedded
    # Asked before each paid chat call: why none may be made.
    held_back: Callable[[], Failure | None] = lambda: None

    def fail(self, stage: str, failure: Failure) -> None:
        if self.failure is None:
            self.failure, self.failed_stage = failure, stage
