"""Windows: what a repair is to do in one, the space that one needs, and the snapshot that it leaves."""

import secrets
import time
from enum import StrEnum
from typing import Literal, NamedTuple

from pydantic import Field, field_validator

from fleetmem.protocol.spec import EmbedderSpec, HostSpec, Ids, SidecarSpec, StoreSpec
from fleetmem.protocol.spec import Retention as Retention
from fleetmem.protocol.wire import Wire

WINDOW_ID = r"^[0-9A-Za-z][0-9A-Za-z-]{0,63}$"  # it names the snapshot's folder
BANK_IN_DOUBT = "the bank may have changed"


class RepairKind(StrEnum):
    GRAPH = "graph"
    EMBEDDINGS = "embeddings"
    NAMESPACE = "namespace"
    STORE = "store"
    ERASURE = "erasure"


class Move(Wire):
    source: Ids
    target: Ids


class Repair(Wire):
    kind: RepairKind
    embedder: EmbedderSpec | None = None  # the one that the host takes
    collection: str | None = None
    store: StoreSpec | None = None  # the one that a repair of the store moves the bank to
    runner_python: str | None = None  # and an interpreter that has its library
    embed_all: bool = False  # not only the rows of stray collections
    moves: tuple[Move, ...] = ()
    renamed: dict[str, Ids] = {}  # the agents that take other ids
    pattern: str | None = Field(default=None, repr=False)  # of the text that an erasure takes out

    def spec_after(self, spec: HostSpec) -> HostSpec:
        """Only what the repair has made true of the bank. Every other edit waits for `apply`."""
        sidecar = {
            "embedder": self.embedder or spec.sidecar.embedder,
            "collection": self.collection or spec.sidecar.collection,
            "store": self.store if self.kind is RepairKind.STORE else spec.sidecar.store,
        }
        agents = tuple(
            agent.model_copy(update=dict(zip(("user_id", "agent_id"), self.renamed[agent.name], strict=True)))
            if agent.name in self.renamed
            else agent
            for agent in spec.agents
        )
        return spec.model_copy(update={"sidecar": spec.sidecar.model_copy(update=sidecar), "agents": agents})


class RepairCounts(Wire):
    """What a repair did, as the runner counted it."""

    embedded: int = 0
    moved: int = 0
    duplicates: int = 0  # arrivals that their namespace had already, word for word
    marks_cleared: int = 0
    graph_rebuilt: bool = False  # its schemas are gone until the next digest
    schemas: int = 0  # in the graph afterwards


def new_window_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{secrets.token_hex(2)}"


class WindowKind(StrEnum):
    DIGEST = "digest"
    BACKUP = "backup"
    RESTORE = "restore"
    REPAIR = "repair"
    UPGRADE = "upgrade"  # another Hy-Memory version, or fleetmem for the first time, opens the bank


class Step(StrEnum):
    DRAIN = "drain"
    PREPARE = "prepare"
    STOP = "stop"
    SNAPSHOT = "snapshot"
    WORK = "work"
    ROLL_BACK = "roll_back"
    START = "start"
    VERIFY = "verify"


class Outcome(StrEnum):
    DIGESTED = "digested"
    NOTHING_TO_DO = "nothing_to_do"
    SKIPPED = "skipped"
    FAILED = "failed"
    DONE = "done"  # a window with no digest in it, such as a backup


class AgentDigest(Wire):
    agent: str
    outcome: Outcome
    facts: int = 0
    clusters: int = 0
    schemas: int = 0  # new in the graph
    left: int = 0  # facts of a backlog that wait for the next digest
    reason: str | None = None


class StepRecord(Wire):
    step: Step
    at: float


class WindowRecord(Wire):
    id: str
    kind: WindowKind
    started: float
    ended: float | None = None  # None while it is open
    steps: tuple[StepRecord, ...] = ()
    outcome: Outcome | None = None
    reason: str | None = None
    # False when it failed, or was skipped because something was in the way; a host outside ultra is fine.
    ok: bool = True
    snapshot: str | None = None
    work_done: bool = False  # finished or rolled back: a crash from here on leaves nothing to undo
    bank_unchanged: bool = False  # it failed, and whatever it had done to the bank has been taken back
    agents: tuple[AgentDigest, ...] = ()
    replayed: int = 0  # writes after its snapshot that a restore brings back
    replaced_bank: str | None = None  # where a restore put the bank that it replaced
    progress: str | None = None  # how far a repair or a restore has come
    mended: RepairCounts | None = None  # set once a repair is final

    @property
    def bank_afterwards(self) -> str:
        """Ends a clause that says that the window failed."""
        return ", and the bank is as it was" if self.bank_unchanged else f", and {BANK_IN_DOUBT}"


class Snapshot(Wire):
    """A snapshot's manifest."""

    format: Literal[1] = 1
    id: str = Field(pattern=WINDOW_ID)
    host: str
    taken_at: float
    journal_id: str
    journal_position: int  # the last change that it holds
    version: str
    collection: str
    embedder: EmbedderSpec
    size: int
    checksums: dict[str, str]  # SHA-256 by path
    filled: bool | None = None  # whether it holds memories; None where that is not known

    def misfit(self, sidecar: SidecarSpec) -> str | None:
        """The settings that it needs, if this sidecar has others."""
        held = (self.collection, self.embedder.model, self.embedder.dims)
        if held == (sidecar.collection, sidecar.embedder.model, sidecar.embedder.dims):
            return None
        return "snapshot {} needs `collection: {}` and `embedder: {{model: {}, dims: {}}}`".format(
            self.id, *held
        )

    @field_validator("checksums")
    @classmethod
    def _stay_inside(cls, checksums: dict[str, str]) -> dict[str, str]:
        if any(name.startswith("/") or ".." in name.split("/") for name in checksums):
            raise ValueError("a file lies outside the snapshot")
        return checksums


class SpaceNeeded(NamedTuple):
    """In bytes. Twice the bank is room for a snapshot, and for the copy that a roll-back would make."""

    bank_size: int

    @property
    def to_copy(self) -> int:
        """With less, a window refuses to copy the bank, and the check fails."""
        return self.bank_size + 64 * 2**20

    @property
    def to_pass_check(self) -> int:
        return 2 * self.bank_size + 512 * 2**20

    def to_avoid_alert(self, free_mb: float) -> float:
        """`free_mb` is the alert policy's, which neither a node nor a check knows."""
        return 2 * self.bank_size + free_mb * 1e6

    def to_avoid_critical_alert(self, free_mb: float) -> float:
        return self.bank_size + free_mb * 1e6 / 4
