"""What happened on a node. The node keeps these, so a controller that was down misses none."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field

from fleetmem.protocol.wire import Wire


class Work(StrEnum):
    """How much model work a write needed. Only writes of one kind take comparable times."""

    RECONCILED = "reconciled"  # facts were extracted, and weighed against known ones
    EXTRACTED = "extracted"  # facts were extracted, and nothing like them was known
    NOTHING = "nothing"  # nothing to extract, or only duplicates
    UNEXTRACTED = "unextracted"  # an import, an edit, or lite mode: no extraction ran


class WriteFinished(Wire):
    """An agent's write ended well. Canaries and replays are left out."""

    kind: Literal["write_finished"] = "write_finished"
    agent: str | None
    work: Work
    seconds: float  # the successful attempt's own time, without queueing or the meter's retries
    models_key: str
    baseless: bool = False  # it made facts that have no basis in its turn


class CapHit(Wire):
    """The model ran out of output tokens."""

    kind: Literal["cap_hit"] = "cap_hit"
    agent: str | None
    stage: str
    cap: int  # where the answer was cut
    recovered: bool  # a retry with a higher cap got a whole answer
    owner: Literal["fleetmem", "gateway", "model"]  # whose cap it was


class WriteParked(Wire):
    kind: Literal["write_parked"] = "write_parked"
    agent: str | None
    write_id: str
    reason: str


class RunnerExited(Wire):
    """The runner ended, or was ended as hung, without being asked to stop."""

    kind: Literal["runner_exited"] = "runner_exited"
    reason: str


EventBody = Annotated[WriteFinished | CapHit | WriteParked | RunnerExited, Field(discriminator="kind")]


class Event(Wire):
    seq: int
    at: float  # every time in the protocol is in seconds since the epoch
    body: EventBody


class Usage(Wire):
    """Tokens that the meter counted in one hour for one agent and stage."""

    hour: float
    agent: str | None
    stage: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0  # reasoning included
    reasoning_tokens: int = 0
    cap_hits: int = 0
    cost: float | None = None  # None where no price was set
