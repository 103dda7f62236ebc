"""Memories on their way into a bank from elsewhere, and out of it."""

from enum import StrEnum
from typing import Any

from pydantic import Field

from fleetmem.protocol.requests import Request
from fleetmem.protocol.wire import Wire

FACT = "l2_fact"
RAW = "l1_raw"
# The layers that lie in Chroma. Schemas lie in the graph, and a digest makes them again from the facts.
LAYERS = ("l0_basic_info", RAW, FACT, "l3_summary", "l4_identity", "l5_knowledge", "l7_intention")


class Form(StrEnum):
    """What Hy-Memory has to do with an imported memory."""

    FACT = "fact"  # weigh it against the stored facts
    TURN = "turn"  # extract facts from it first: it is a piece of a conversation
    VERBATIM = "verbatim"  # only embed it: it comes from a bank, with its layer and its chain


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


class Accepted(Wire):
    memories: int  # those that were not waiting already


class Import(Request[Accepted]):
    """Journal these, oldest first, behind the agent's own writes."""

    op = "import"
    reply = Accepted
    patience = 120.0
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
    reply = ImportFates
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
    reply = BankPage
    patience = 120.0
    agent: str
    after: int = 0
