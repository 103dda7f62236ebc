"""What a node observes of itself, its runner and its bank."""

from enum import StrEnum
from typing import Literal

from fleetmem.protocol.events import Event
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.windows import WindowRecord
from fleetmem.protocol.wire import Wire
from fleetmem.protocol.writes import JournalLoss, Refusals, WriteSummary


class IndexFacts(Wire):
    """Whether some of the bank's rows are found by their own vectors."""

    rows: int
    sampled: int
    problem: str | None = None


class Proof(Wire):
    passed: bool | None  # None when the trial could not be made
    at: float
    evidence: str
    settings: str = ""  # those that it was made under, and holds for


class Proofs(Wire):
    """The last trial of each kind. The node keeps them in its journal."""

    format: Literal[1] = 1
    embedder: Proof | None = None
    extraction: Proof | None = None
    canary: Proof | None = None
    deep_look_at: float | None = None
    # While `extraction` fails: since when a write that stored nothing may have held facts.
    doubted_since: float | None = None

    @property
    def embedder_differs(self) -> bool:
        return self.embedder is not None and self.embedder.passed is False


class Extractions(Wire):
    """The latest conversations that the present models were asked to extract from."""

    with_facts: int = 0
    baseless: int = 0  # those of them whose facts had nothing to do with what was said
    last_fact_at: float | None = None
    empty_since_trial: int = 0  # in a row, up to the newest


class NodeState(StrEnum):
    SERVING = "serving"
    STARTING = "starting"
    WINDOW = "window"
    WAITING_FOR_SECRETS = "waiting_for_secrets"
    BLOCKED = "blocked"  # the runner may not start; the gate still journals
    RESTARTING = "restarting"  # the runner died, and the next try is due


class Obstacle(Wire):
    """Why no runner serves, and the check that it fails."""

    check: str
    message: str
    graph_dims: int | None = None


class SchemaCount(Wire):
    user_id: str
    agent_id: str
    schemas: int


class GraphFacts(Wire):
    dims: int | None
    problem: str | None = None
    schemas: tuple[SchemaCount, ...] = ()


class StoreFacts(Wire):
    """Of a store that mirrors a rows file. With no problem and not in step, it is being compared."""

    in_step: bool
    problem: str | None


class RunnerFacts(Wire):
    """The settings that the running Hy-Memory client really has."""

    version: str
    mode: str
    llm_model: str
    embedder_model: str
    dims: int
    collection: str
    data_dir: str
    graph: GraphFacts | None  # None when the client has no graph
    index: IndexFacts | None = None
    store: StoreFacts | None = None


class NamespaceCount(Wire):
    user_id: str
    agent_id: str
    memories: int  # active rows that a search can return
    undigested: int
    raw: int = 0  # active rows of unextracted text: all that lite mode stores


class Collection(Wire):
    name: str
    dims: int | None  # None until the first vector
    rows: int
    namespaces: tuple[NamespaceCount, ...] = ()


class BankFacts(Wire):
    """What the vector store's files show."""

    store: str | None = None  # its place, as in a spec; None for a bank with no such files
    collections: tuple[Collection, ...] = ()
    # From fleetmem's label among the stores, which a bank that it has never opened lacks.
    version: str | None = None
    embedder_model: str | None = None
    has_graph: bool = False
    error: str | None = None  # set when the file could not be read
    awaits_writer: bool = False  # the error is a transaction that the next runner will roll back

    def collection(self, name: str) -> Collection | None:
        return next((c for c in self.collections if c.name == name), None)


class ModelSeen(Wire):
    """A model as the meter saw it, under the current spec."""

    asked: str
    first_named: str | None  # the name in the gateway's first reply
    named: str | None  # and in its latest
    at: float
    width: int | None = None  # embeddings only

    @property
    def renamed(self) -> bool:
        return self.named is not None and self.named != self.first_named


class Outage(Wire):
    model: Literal["llm", "embedder"] = "llm"
    base_url: str
    since: float
    reason: str
    fix: str | None = None  # set where the cause is known


class LimitReached(Wire):
    agent: str | None  # None for the host's own limit
    limit: float
    spent: float
    resumes_at: float


class MeterFacts(Wire):
    llm: ModelSeen | None = None
    embedder: ModelSeen | None = None
    outage: Outage | None = None
    last_cap_hit: Event | None = None
    # Of "write" and "digest": thinking is off, and the model still reasons.
    thinks_anyway: tuple[str, ...] = ()
    limits_reached: tuple[LimitReached, ...] = ()


class JournalFacts(Wire):
    id: str  # changes when a damaged journal is replaced; event numbers then start again
    queued: int  # the writes being delivered included
    parked: int
    parked_undeclared: int  # those of the parked that name no agent's namespace
    replaying: int = 0  # those of the queued that a restore queued again
    parked_replays: int = 0
    oldest_queued_at: float | None
    oldest_unheld_at: float | None = None  # while only agents' spend limits are reached: of the other writes
    size: int
    size_limit: int
    refusing: str | None = None  # why the gate turned the latest write away
    set_aside: tuple[str, ...] = ()  # damaged journals that still lie on the host
    losses: tuple[JournalLoss, ...] = ()  # those that nobody has acknowledged, oldest first
    misaddressed: tuple[WriteSummary, ...] = ()  # the first few of `parked_undeclared`
    refusals: Refusals | None = None
    erasing_since: float | None = None  # since when another program's read has kept erased text on disk


class SearchFacts(Wire):
    """Counted since the node started."""

    total: int = 0
    degraded: int = 0
    seconds: float = 0.0
    within: dict[float, int] = {}  # cumulative counts by upper bound in seconds
    last_degraded_at: float | None = None


class AgentFacts(Wire):
    """An agent's share of the journal's counts, and of the searches."""

    queued: int = 0
    parked: int = 0
    searches: int = 0
    search_seconds: float = 0.0


class CatalogFacts(Wire):
    memories: int | None  # None until it has been filled
    in_stores: int | None = None  # the stores' own count of them; None unless both were counted at rest
    problem: str | None = None


class ReplicaFacts(Wire):
    lag: float  # the age of the oldest change to the journal that the replica lacks; 0 if there is none
    problem: str | None = None
    superseded: bool = False  # another machine writes there now, so this one has stopped
    needs_snapshot: bool = False  # the host has none from which its bank could be recovered
    unsent_since: float | None = None  # since when the replica lacks the newest snapshot
    read_back_at: float | None = None  # when all that a recovery needs was last found whole
    mended: str | None = None  # damage that was found within a day, and has been written again
    on_own_disk: bool = False


class AccessFacts(Wire):
    problems: tuple[str, ...] = ()  # with a token or a `listen` address
    denials: Refusals | None = None  # requests that lacked the right token


class DiskFacts(Wire):
    free: int  # on the fuller of the journal's disk and the bank's
    total: int
    bank_size: int


class NodeReport(Wire):
    release: str
    at: float
    started_at: float
    node_pid: int
    runner_pid: int | None
    state: NodeState
    obstacle: Obstacle | None = None
    spec: HostSpec
    applied_at: float
    installed_at: float  # the first `apply`
    left_behind: tuple[str, ...] = ()
    data_dir: str  # resolved
    missing_secrets: tuple[str, ...] = ()
    runner: RunnerFacts | None = None
    runner_error: str | None = None  # why a running runner gave no facts
    bank: BankFacts
    meter: MeterFacts
    journal: JournalFacts
    searches: SearchFacts
    disk: DiskFacts
    window: WindowRecord | None = None  # the open one
    last_window: str | None = None  # the id of the newest, of any kind
    last_digest: WindowRecord | None = None
    last_good_digest_at: float | None = None
    last_snapshot_at: float | None = None
    last_deep_look_at: float | None = None
    proofs: Proofs | None = None
    extractions: Extractions = Extractions()
    access: AccessFacts | None = None
    catalog: CatalogFacts | None = None
    replica: ReplicaFacts | None = None
    moving: tuple[str, ...] = ()  # the agents of its spec whose writes are parked for a move
    last_writes: dict[str, float | None] = {}  # by agent; None if the journal has no record of one
    agents: dict[str, AgentFacts] = {}

    @property
    def index_is_damaged(self) -> bool:
        return bool(self.runner and self.runner.index and self.runner.index.problem)
