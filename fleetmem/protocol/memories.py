"""What the owner asks of a host's memories: to see them, to trace them, and to change them."""

from enum import StrEnum

from pydantic import Field

from fleetmem.protocol.requests import Request
from fleetmem.protocol.wire import Wire
from fleetmem.protocol.writes import WriteState, WriteSummary

LONGEST_MEMORY = 8000  # characters, for one that its owner writes


class Kind(StrEnum):
    FACT = "fact"
    INTENTION = "intention"
    BASIC_INFO = "basic_info"
    SCHEMA = "schema"
    RAW = "raw"  # a conversation as it was said: all that lite mode stores


class Memory(Wire):
    id: str
    agent: str  # for one that was removed, its agent id
    kind: Kind
    current: bool
    content: str = Field(repr=False)
    created_at: float | None
    reason: str | None = Field(default=None, repr=False)  # for which it replaced another


class OfAgents(Wire):
    agents: tuple[str, ...]  # names and globs


class Answer(Wire):
    matched: tuple[str, ...] = ()  # those of the request's `agents` that name an agent here


class Listing(Answer):
    memories: tuple[Memory, ...]
    next: tuple[int, int] | None = None  # the `before` of the next page


class ListMemories(Request[Listing], OfAgents):
    """Newest first."""

    op = "memory.list"
    kinds: tuple[Kind, ...] = ()  # empty for all
    since: float = 0.0
    replaced_too: bool = False
    before: tuple[int, int] | None = None
    limit: int = Field(gt=0, le=2000)


class Hit(Wire):
    memory: Memory
    score: float


class Hits(Answer):
    recalled: tuple[Hit, ...] = ()
    near_misses: tuple[Hit, ...] = ()
    pending: tuple[str, ...] = Field(
        default=(), repr=False
    )  # words of queued writes, which an agent gets too
    degraded: str | None = None  # why an agent would be answered by words just now


class SearchMemories(Request[Hits], OfAgents):
    op = "memory.search"
    reply_timeout = 180.0
    query: str = Field(repr=False)
    by_words: bool = False


class Source(Wire):
    write: str | None
    session: str | None
    at: float | None
    said: str | None = Field(repr=False)


class Trail(Wire):
    """Why an agent believes a memory."""

    memory: Memory
    sources: tuple[Source, ...] = ()
    replaced: tuple[Memory, ...] = ()  # newest first
    replaced_by: tuple[Memory, ...] = ()
    evidence: tuple[Memory, ...] = ()
    supports: tuple[Memory, ...] = ()
    falls_with: tuple[Memory, ...] = ()  # what would be forgotten with it
    unknown: tuple[str, ...] = ()  # sentences


class Trails(Wire):
    trails: tuple[Trail, ...]  # more than one if the id is too short


class ShowMemory(Request[Trails]):
    op = "memory.show"
    reply_timeout = 60.0
    id: str = Field(min_length=1)  # or its beginning


class ChangeKind(StrEnum):
    ADDED = "added"
    REPLACED = "replaced"
    CORRECTED = "corrected"
    FORGOTTEN = "forgotten"
    CONCLUDED = "concluded"


class Change(Wire):
    at: float
    change: ChangeKind
    agent: str
    memory_id: str | None  # None where many were forgotten at once
    memory: Memory | None = None  # None once it is gone
    replaced: tuple[Memory, ...] = ()
    evidence: tuple[Memory, ...] = ()


class Redaction(Wire):
    at: float
    agent: str
    write: str
    secrets: int


class Changes(Answer):
    changes: tuple[Change, ...]
    redactions: tuple[Redaction, ...] = ()
    unknown: tuple[str, ...] = ()


class GetChanges(Request[Changes], OfAgents):
    op = "memory.changes"
    reply_timeout = 60.0
    since: float


class Attempt(Wire):
    at: float
    seconds: float
    outcome: str
    reason: str | None
    input_tokens: int
    output_tokens: int
    cost: float | None


class WriteStory(Wire):
    write: WriteSummary
    session: str | None
    said: str | None = Field(repr=False)
    attempts: tuple[Attempt, ...]
    memories: tuple[Memory, ...]
    redacted: int = 0
    unknown: tuple[str, ...] = ()


class ShowWrite(Request[WriteStory]):
    op = "writes.show"
    id: str


class FoundWrite(Wire):
    write: WriteSummary
    excerpt: str = Field(repr=False)  # of what was said or, once that is no longer kept, of what it became


class FoundWrites(Wire):
    writes: tuple[FoundWrite, ...]
    next: int | None = None  # the `before` of the next page


class FindWrites(Request[FoundWrites]):
    """Newest first."""

    op = "writes.find"
    states: tuple[WriteState, ...] = ()  # empty for all
    agent: str | None = None
    text: str = Field(default="", repr=False)  # the beginning of its id, or words of it or of what it became
    before: int = 2**62
    limit: int = Field(default=50, gt=0, le=200)


class Holding(Wire):
    agent: str
    memories: int


class Holdings(Answer):
    holdings: tuple[Holding, ...]


class CountMemories(Request[Holdings], OfAgents):
    op = "memory.count"


class Edited(Wire):
    """An edit is a write. It has ended, unless it waits behind others."""

    agent: str
    write: str
    state: WriteState
    reason: str | None = None
    made: tuple[Memory, ...] = ()
    forgotten: tuple[str, ...] = ()


class Edit(Request[Edited]):
    reply_timeout = 120.0


class AddMemory(Edit):
    op = "memory.add"
    agent: str
    text: str = Field(min_length=1, max_length=LONGEST_MEMORY, repr=False)


class CorrectMemory(Edit):
    op = "memory.correct"
    id: str
    text: str = Field(min_length=1, max_length=LONGEST_MEMORY, repr=False)


class ForgetMemory(Edit):
    op = "memory.forget"
    id: str


class ForgetAgent(Edit):
    op = "memory.forget_all"
    agent: str
