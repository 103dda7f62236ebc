"""A journaled write as the operator sees it: never its text."""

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
