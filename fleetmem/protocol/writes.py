"""The journal as the operator sees it: its writes, never their text, and what it lost or refused."""

from enum import StrEnum

from fleetmem.protocol.wire import Wire

OVERRULES_NEWER = "it contradicts a newer fact"


class WriteKind(StrEnum):
    ADD = "add"
    ADD_EXTRACTED = "add_extracted"
    UPDATE = "update"
    DELETE = "delete"
    DELETE_ALL = "delete_all"
    IMPORT = "import"  # a batch from `migrate`

    @property
    def adds(self) -> bool:
        return self in (WriteKind.ADD, WriteKind.ADD_EXTRACTED, WriteKind.IMPORT)


class WriteState(StrEnum):
    QUEUED = "queued"
    DELIVERING = "delivering"
    STORED = "stored"
    NOTHING_TO_STORE = "nothing_to_store"
    PARKED = "parked"
    DROPPED = "dropped"


class WriteSummary(Wire):
    id: str
    kind: WriteKind
    agent: str | None
    user_id: str | None
    agent_id: str | None
    state: WriteState
    attempts: int
    reason: str | None
    received_at: float


class JournalLoss(Wire):
    """It is reported until the operator acknowledges it."""

    format: int = 1
    found_at: float
    cause: str  # completes "the journal ..."
    saved: int  # the undelivered writes that the journal holds again
    missing: int | None  # the most that are gone of the undelivered writes; None if nothing tells
    whole: bool = False  # every record was saved, those of delivered writes too
    last_write_at: float | None = None
    kept_as: str | None = None  # what was left of the file


class Refusals(Wire):
    """The requests that the gate has turned away for one kind of reason since the node started."""

    count: int
    last_at: float
