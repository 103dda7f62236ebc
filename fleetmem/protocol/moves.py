"""What the two nodes do when an agent moves. The old one keeps the record, so any controller can finish."""

from typing import Any

from pydantic import Field

from fleetmem.protocol.imports import Imported
from fleetmem.protocol.requests import Done, Request
from fleetmem.protocol.spec import AgentSpec
from fleetmem.protocol.wire import Wire
from fleetmem.protocol.writes import WriteKind


class Departure(Wire):
    agent: AgentSpec  # as it was
    whole_user: bool  # no other memories on the old host have its user id
    home: str | None  # its Hermes home there
    new_host: str
    heir: AgentSpec  # as it is to be there
    with_basic_info: bool = True  # False if its user has some on the new host, which it will share
    arrived: bool = False  # the new copy has been checked, so the old one is no longer read

    @property
    def flag(self) -> str:
        return f"--move {self.agent.name}" + (
            f"={self.heir.name}" if self.heir.name != self.agent.name else ""
        )

    @property
    def reason(self) -> str:
        return f"its agent is moving to {self.new_host}. To pass it on: fleetmem apply {self.flag}"


class Departures(Wire):
    departures: tuple[Departure, ...]


class GetDepartures(Request[Departures]):
    op = "move.list"


class Depart(Request[Done]):
    """From here on the agent's writes are parked. Answered once the one in delivery has ended."""

    op = "move.depart"
    reply_timeout = 700.0
    departure: Departure


class Stay(Request[Done]):
    """Call a move off, and deliver its parked writes here."""

    op = "move.stay"
    departure: Departure


class Belongings(Wire):
    ids: tuple[str, ...]  # rows first, then schemas


class ListBelongings(Request[Belongings]):
    op = "move.ids"
    reply_timeout = 300.0
    agent: AgentSpec
    ownerless: bool = True  # with the basic info that Hy-Memory 2.x keeps for its user, under no agent


class Packed(Wire):
    memories: tuple[Imported, ...]


class Pack(Request[Packed]):
    """Rows and schemas as any version of Hy-Memory can take them, without vectors."""

    op = "move.pack"
    reply_timeout = 300.0
    ids: tuple[str, ...]


class Unpack(Request[Done]):
    """Journal these for an agent that the node need not know yet. Answered once they are stored."""

    op = "move.unpack"
    reply_timeout = 700.0
    agent: AgentSpec
    memories: tuple[Imported, ...]


class Parcel(Wire):
    """A write that the old host has acknowledged, and not delivered."""

    id: str
    kind: WriteKind
    session_id: str | None
    memory_id: str | None
    key: str | None  # its Idempotency-Key
    received_at: float
    said: str = Field(repr=False)
    body: dict[str, Any] = Field(repr=False)


class Parcels(Wire):
    parcels: tuple[Parcel, ...]  # oldest first


class HandOver(Request[Parcels]):
    """Give up those that the new host has now, and return the next."""

    op = "move.hand_over"
    departure: Departure
    taken: tuple[str, ...] = ()


class TakeOver(Request[Done]):
    op = "move.take_over"
    agent: AgentSpec
    parcels: tuple[Parcel, ...]


class DeleteOldCopy(Request[Done]):
    op = "move.delete"
    reply_timeout = 700.0
    departure: Departure


class DiscardCopy(Request[Done]):
    """Delete what a move that was called off had brought here."""

    op = "move.discard"
    reply_timeout = 700.0
    agent: AgentSpec
