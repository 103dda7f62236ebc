"""The node's part in erasing a text. The text itself is in no record, reply or error."""

from pydantic import Field

from fleetmem.protocol.requests import Done, Request
from fleetmem.protocol.wire import Wire


class TextMatches(Wire):
    memories: int  # those that hold the text
    unfinished: bool  # an erasure was begun here, and older copies may remain
    in_replica: dict[str, int] = {}  # by snapshot or generation
    replica_error: str | None = None


class FindText(Request[TextMatches]):
    """Where only the node can look."""

    op = "erase.find"
    reply_timeout = 3600.0
    text: str = Field(repr=False)


class FinishErasure(Request[Done]):
    """After the erasing window has left a clean snapshot: drop the older copies."""

    op = "erase.finish"
    reply_timeout = 3600.0
    text: str = Field(repr=False)
    snapshots: tuple[str, ...]  # those on the host that hold the text
