"""What the controller asks of a host's replica."""

from pydantic import Field

from fleetmem.protocol.requests import Done, Request, RestorePlan
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.wire import Wire


class ReadBackReplica(Request[Done]):
    """Answered when that has ended, well or not. The report then says how."""

    op = "replica.read_back"
    reply_timeout = 1800.0


class Fetch(Wire):
    root: str
    snapshot: str | None = None
    generation: int | None = None  # by default the newest
    hermes: bool = False  # Hermes's files too
    partial: bool = False  # take what can be had, though some of it is missing or damaged


class ReplicaJob(Wire):
    """For `python -m fleetmem.node.replica`. Without `fetch`, it only tries the replica."""

    spec: HostSpec
    secrets: dict[str, str] = Field(repr=False)
    fetch: Fetch | None = None


class Fetched(Wire):
    """What lies ready under the host's root, read back whole."""

    plan: RestorePlan
    up_to: float  # the time of the last change that it holds
    undelivered: int = 0  # writes that were queued or parked
    archive: bool = False
    hermes: tuple[str, ...] = ()  # the agents whose Hermes files it holds
    hermes_at: float | None = None
    notes: tuple[str, ...] = ()  # damage that costs nothing
    gaps: tuple[str, ...] = ()  # what does not come back, and why


class ReplicaJobResult(Wire):
    error: str | None = None
    in_use: bool = False  # a node has written there
    fetched: Fetched | None = None
