"""The requests that a node takes, each with the type of its reply."""

from typing import Any, ClassVar, Generic, TypeVar

from pydantic import Field

from fleetmem.protocol.events import Event, Usage
from fleetmem.protocol.report import ModelSeen, NodeReport
from fleetmem.protocol.spec import Applied, HostSpec
from fleetmem.protocol.windows import WINDOW_ID, Repair, Retention, Snapshot, WindowKind, WindowRecord
from fleetmem.protocol.wire import Wire
from fleetmem.protocol.writes import JournalLoss, WriteState, WriteSummary

PROTOCOL_VERSION = 1

ReplyT = TypeVar("ReplyT", bound=Wire)


class Request(Wire, Generic[ReplyT]):
    op: ClassVar[str]
    reply: ClassVar[type[Wire]]
    reply_timeout: ClassVar[float] = 20.0  # seconds to wait for the reply

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        """`Request[Done]` is a subclass too, and hands its `reply` down."""
        if arguments := cls.__pydantic_generic_metadata__["args"]:
            (cls.reply,) = arguments


class Done(Wire):
    changed: bool = True


class GetReport(Request[NodeReport]):
    op = "report"


class Inject(Request[Done]):
    op = "inject"
    secrets: dict[str, str] = Field(repr=False)  # by reference
    dry_run: bool = False  # only say whether any is new


class Apply(Request[NodeReport]):
    """Answered once the runner serves under the spec, or has failed to."""

    op = "apply"
    reply_timeout = 1800.0
    applied: Applied
    secrets: dict[str, str] = Field(repr=False)
    embedder_seen: ModelSeen | None = None
    llm_seen: ModelSeen | None = None
    start_empty: bool = False  # start even if the bank that was here is gone


class Drained(Wire):
    still_queued: int


class Shutdown(Request[Drained]):
    """Deliver what is queued, for at most `drain_seconds`, and exit."""

    op = "shutdown"
    reply_timeout = 900.0
    drain_seconds: float = 120.0
    restarting: bool = False  # another node follows, and gets the secrets


class Events(Wire):
    journal_id: str
    events: tuple[Event, ...]
    more: bool


class GetEvents(Request[Events]):
    """The events after a number; from the start if that number belongs to another journal."""

    op = "events"
    journal_id: str | None = None
    after: int = 0
    limit: int = 2000


class UsageRows(Wire):
    rows: tuple[Usage, ...]


class GetUsage(Request[UsageRows]):
    op = "usage"
    since: float = 0.0


class Writes(Wire):
    writes: tuple[WriteSummary, ...]
    next: int | None = None  # the `after` of the next page


class ListWrites(Request[Writes]):
    op = "writes.list"
    states: tuple[WriteState, ...] = ()  # empty for all
    id: str | None = None
    after: int = 0
    limit: int | None = Field(default=None, gt=0)  # None for all in one reply


class RetryWrite(Request[Writes]):
    op = "writes.retry"
    id: str
    agent: str | None = None  # file it under this agent
    as_new: bool = False  # date it now, so that it may replace newer facts


class DropWrite(Request[Writes]):
    op = "writes.drop"
    id: str


class Losses(Wire):
    losses: tuple[JournalLoss, ...]
    files: tuple[str, ...]  # the damaged journals


class AcknowledgeLosses(Request[Losses]):
    """Stop reporting the journal's losses, and delete the damaged files."""

    op = "writes.acknowledge"
    dry_run: bool = False


class WindowTurn(Wire):
    busy: bool  # a window is open here, or a controller is about to open one


class GetTurn(Request[WindowTurn]):
    op = "turn"


class ClaimTurn(Request[Done]):
    """Mark this node as about to have a window. `changed` is false if it is taken."""

    op = "turn.claim"
    window_id: str


class YieldTurn(Request[Done]):
    op = "turn.yield"
    window_id: str


class RestoreOptions(Wire):
    snapshot: str | None = None  # by default the newest, or the newest before `until`
    replay: bool = True
    until: float | None = None
    ask_model: bool = False  # deliver every write again, and use no effects
    # Bring the bank back as it last was, and embed it again if the host's embedder is another.
    recovering: bool = False


class OpenWindow(Request[WindowRecord], RestoreOptions):
    """Answered at once: the node runs the window to its end by itself."""

    op = "window.open"
    window_id: str = Field(pattern=WINDOW_ID)
    kind: WindowKind
    timeout: float = 1800.0
    keep: Retention | None = Retention()  # None prunes nothing
    repair: Repair | None = None
    erase: str | None = Field(default=None, repr=False)  # a text to take out of the journal first


class Windows(Wire):
    windows: tuple[WindowRecord, ...]  # newest first


class GetWindows(Request[Windows]):
    op = "windows"
    id: str | None = None
    limit: int = 50
    since: float = 0.0
    wait: float = 0.0  # with an id: wait this long for it to end


class Snapshots(Wire):
    folder: str
    snapshots: tuple[Snapshot, ...]  # newest first
    unreadable: tuple[str, ...] = ()  # why, for each that is left out


class GetSnapshots(Request[Snapshots]):
    op = "snapshots"


class RestorePlan(Wire):
    snapshot: Snapshot
    replay: int  # writes after the snapshot that would come back
    exact: int = 0  # those of them that need no call to the model
    left_out: int  # writes after the snapshot that would not
    other_journal: bool  # it was taken beside another journal, whose later writes are not here
    undoes: tuple[str, ...] = ()  # the repair windows since, whose work the snapshot lacks


class PlanRestore(Request[RestorePlan], RestoreOptions):
    op = "restore.plan"
    reply_timeout = 600.0
    elsewhere: Snapshot | None = None  # instead, a copy that the controller has verified, and will send


class CanaryResult(Wire):
    passed: bool | None  # None when it could not be run
    evidence: str


class RunCanary(Request[CanaryResult]):
    """The deep look: the canary, and the trials of the embedder and the model, whose results the report holds."""

    op = "canary"
    reply_timeout = 1800.0


class Arrival(Wire):
    session: str | None
    received_at: float
    key: str | None = None  # its Idempotency-Key
    fingerprints: tuple[str, ...] | None = None  # of the user's messages; None once its text is pruned


class Arrivals(Wire):
    arrivals: tuple[Arrival, ...]  # oldest first
    complete_since: float  # records before this may have been pruned
    erased_at: float = 0.0  # the last delete_all that covered the agent


class GetArrivals(Request[Arrivals]):
    op = "writes.arrivals"
    user_id: str
    agent_id: str
    since: float


class PreflightRequest(Wire):
    spec: HostSpec
    secrets: dict[str, str] = Field(repr=False)


class PreflightResult(Wire):
    problems: tuple[str, ...]
    llm: ModelSeen | None
    embedder: ModelSeen | None
