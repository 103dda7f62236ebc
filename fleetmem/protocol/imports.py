"""Memories on their way into a bank from elsewhere, and out of it."""

from enum import StrEnum
from typing import Any, Self

from pydantic import Field, model_validator

from fleetmem.protocol import plain_json
from fleetmem.protocol.requests import Request
from fleetmem.protocol.wire import Wire

FACT = "l2_fact"
RAW = "l1_raw"
LATEST = 253_370_764_800.0  # the year 9999: near its end, a change of time zone overflows
# The layers that lie in Chroma. Schemas lie in the graph, and a digest makes them again from the facts.
LAYERS = ("l0_basic_info", RAW, FACT, "l3_summary", "l4_identity", "l5_knowledge", "l7_intention")


class Form(StrEnum):
    """What Hy-Memory has to do with an imported memory."""

    FACT = "fact"  # weigh it against the stored facts
    TURN = "turn"  # extract facts from it first: it is a piece of a conversation
    VERBATIM = "verbatim"  # only embed it: it comes from a bank, with its layer and its chain
    MOVED = "moved"  # only embed it: it is a row or a schema of an agent that moves, and keeps its id


class Version(Wire):
    """One value of an evolution chain."""

    content: str = Field(repr=False)
    at: float
    tags: tuple[str, ...] = ()
    fields: dict[str, Any] = Field(default={}, repr=False)  # of basic information


class Imported(Version):
    key: str  # the same in every run; the rows that it becomes are stamped with it
    form: Form = Form.FACT
    layer: str = FACT
    owner: str | None = None
    valid_until: float | None = None
    history: tuple[Version, ...] = ()  # newest first
    carried: dict[str, Any] | None = Field(
        default=None, repr=False
    )  # all of a moved one, as its runner packed it

    @model_validator(mode="after")
    def _can_be_stored(self) -> Self:
        """Else it would fail in the runner, again and again, with its user's other writes waiting behind it."""
        if self.layer not in LAYERS:
            raise ValueError("its layer is not one of Hy-Memory's")
        versions: tuple[Version, ...] = (self, *self.history)
        for version in versions:
            if not (0 <= version.at < LATEST and 0 <= (self.valid_until or 0) < LATEST):
                raise ValueError("it has a time out of range")
            if (held := version.fields) and (plain_json.is_too_deep(held) or not plain_json.is_plain(held)):
                raise ValueError("`fields` is nested too deeply, or holds NaN or what is not text")
        return self


class Accepted(Wire):
    memories: int  # those that were not waiting already


class Import(Request[Accepted]):
    """Journal these, oldest first, behind the agent's own writes."""

    op = "import"
    reply_timeout = 120.0
    agent: str
    memories: tuple[Imported, ...]


class Fate(StrEnum):
    WAITING = "waiting"
    STORED = "stored"
    KNOWN = "known"  # the model found nothing new in it
    PARKED = "parked"
    DROPPED = "dropped"  # by the operator


class ImportFate(Wire):
    fate: Fate
    write_id: str
    reason: str | None = None


class ImportFates(Wire):
    fates: dict[str, ImportFate]  # by key; none for a memory that the journal does not know
    waiting: int  # all of the agent's imported memories that are still to be delivered


class GetImports(Request[ImportFates]):
    op = "imports"
    agent: str
    keys: tuple[str, ...] = ()


class BankRow(Version):
    id: str
    layer: str
    current: bool
    owner: str | None = None
    valid_until: float | None = None
    supersedes: tuple[str, ...] = ()
    import_keys: tuple[str, ...] = ()


class BankPage(Wire):
    rows: tuple[BankRow, ...]
    next: int | None  # None on the last page
    bank: str  # changes when a restore or a repair replaces the files, and positions with them
    undelivered: int  # the agent's queued and parked writes, which the bank does not hold


class ReadBank(Request[BankPage]):
    """An agent's current and superseded memories."""

    op = "bank.read"
    reply_timeout = 120.0
    agent: str
    after: int = 0
