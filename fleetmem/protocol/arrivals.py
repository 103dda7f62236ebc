"""Which of an agent's conversations have reached the journal."""

from fleetmem.protocol.requests import Request
from fleetmem.protocol.wire import Wire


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
    reply = Arrivals
    user_id: str
    agent_id: str
    since: float
