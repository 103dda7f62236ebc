"""What a host should be. `apply` sends a spec, and the node keeps the last one."""

import json
import re
from enum import StrEnum
from typing import Any, Literal

from fleetmem.errors import FleetmemError
from fleetmem.protocol.wire import Wire

Ids = tuple[str, str]  # a namespace: its user id and its agent id

CANARY_USER = "fleetmem-canary"
NO_KEY = "none"
HOST_FILE_PREFIX = "host-file:"
REFERENCE_PREFIXES = ("vault:", "env:", "file:", HOST_FILE_PREFIX)
HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
# These frame the request and its answer, so they are not the user's to set.
METERS_HEADERS = frozenset(
    {
        "content-length",
        "content-type",
        "content-encoding",
        "transfer-encoding",
        "accept-encoding",
        "connection",
    }
)

ModelKind = Literal["llm", "embedder"]
DEFAULT_TIMEOUTS = {"llm": 600.0, "embedder": 60.0}


def namespace_name(user_id: str, agent_id: str) -> str:
    return f"{user_id}/{agent_id}"


def is_version_1(version: str | None) -> bool:
    """Whether this is Hy-Memory 1.x. Inside the runner, each major version has its adapter."""
    return (version or "").startswith("1.")


class Mode(StrEnum):
    LITE = "lite"
    PRO = "pro"
    ULTRA = "ultra"


class ThinkingStyle(StrEnum):
    """The field of a request by which a server switches thinking."""

    THINKING = "thinking"
    REASONING_EFFORT = "reasoning_effort"
    CHAT_TEMPLATE = "chat_template"
    REASONING = "reasoning"


class Thinking(Wire):
    """None leaves the choice to the model."""

    write: bool | None = None
    digest: bool | None = None
    style: ThinkingStyle = ThinkingStyle.THINKING


class Price(Wire):
    """Money per million tokens."""

    input: float
    output: float

    def of(self, input_tokens: float, output_tokens: float) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class EmbedderPrice(Wire):
    """Money per million tokens."""

    input: float


class ModelSpec(Wire):
    """A model, and how its gateway is reached."""

    model: str
    base_url: str
    api_key: str  # a reference, never the key
    headers: dict[str, str] = {}  # each a reference, or plain text
    proxy: str | None = None  # a URL, or a reference to one that holds credentials
    ca_pem: str | None = None  # the certificates in `ca_file`
    timeout: float | None = None  # seconds for one call; None for the default of its kind

    @property
    def secret_references(self) -> set[str]:
        values = (self.proxy or "", *self.headers.values())
        return {self.api_key, *(value for value in values if value.startswith(REFERENCE_PREFIXES))} - {NO_KEY}


class LlmSpec(ModelSpec):
    min_output_tokens: int = 16000
    max_output_tokens: int = 32000
    thinking: Thinking = Thinking()
    price: Price | None = None


class EmbedderSpec(ModelSpec):
    dims: int
    price: EmbedderPrice | None = None


class StoreKind(StrEnum):
    CHROMA = "chroma"
    QDRANT = "qdrant"
    FAISS = "faiss"


class StoreSpec(Wire):
    kind: StoreKind = StoreKind.CHROMA
    url: str | None = None  # of a server; None for an embedded store
    api_key: str | None = None  # a reference, never the key

    @property
    def place(self) -> str:
        """Equal for specs that name one store. A bank's files record it."""
        return f"{self.kind} at {self.url}" if self.url else str(self.kind)

    @property
    def title(self) -> str:
        name = "FAISS" if self.kind is StoreKind.FAISS else self.kind.capitalize()
        return f"the {name} server at {self.url}" if self.url else f"embedded {name}"


class SidecarSpec(Wire):
    version: str
    mode: Mode
    llm: LlmSpec
    embedder: EmbedderSpec
    collection: str = "agent_memories"
    store: StoreSpec | None = None  # None for embedded Chroma
    intentions: int = 3
    redact: bool = False
    env: dict[str, str] = {}

    def model(self, kind: ModelKind) -> ModelSpec:
        return self.llm if kind == "llm" else self.embedder

    def timeout(self, kind: ModelKind) -> float:
        """The seconds that one call may take."""
        return self.model(kind).timeout or DEFAULT_TIMEOUTS[kind]

    def extra(self, kind: ModelKind, part: Literal["HEADERS", "BODY"]) -> dict[str, Any]:
        """What Hy-Memory's own variables add to each call."""
        return dict(json.loads(self.env.get(f"MEMORY_{kind.upper()}_EXTRA_{part}", "{}")))

    @property
    def chroma_collection(self) -> str:
        """Hy-Memory appends the configured width to the collection's name."""
        return f"{self.collection}_{self.embedder.dims}"

    @property
    def secret_references(self) -> list[str]:
        of_store = {self.store.api_key} if self.store and self.store.api_key else set()
        return sorted(self.llm.secret_references | self.embedder.secret_references | of_store)

    @property
    def vector_store(self) -> StoreSpec:
        return self.store or StoreSpec()

    @property
    def models_key(self) -> str:
        """Equal for sidecars whose writes should take about equally long."""
        llm = self.llm
        return f"{llm.model} at {llm.base_url}, thinking {llm.thinking.write}, {self.embedder.model}"


class GateClient(StrEnum):
    """The clients of the gate that want a search's reply in different shapes."""

    HERMES_PLUGIN = "hermes-plugin"
    HY_MEMORY_PROVIDER = "hy-memory-provider"
    OPENCLAW = "openclaw"


class AgentSpec(Wire):
    name: str
    user_id: str
    agent_id: str
    wait_for_store: bool = False
    spend_limit: float | None = None  # a day, in the money of the prices
    token: str | None = None  # a reference, never the token
    client: GateClient | None = None

    @property
    def ids(self) -> Ids:
        return self.user_id, self.agent_id


class Retention(Wire):
    daily: int = 7
    weekly: int = 2


class ReplicaSpec(Wire):
    url: str  # s3://BUCKET/PATH, or a folder on the host
    endpoint: str | None = None
    region: str | None = None
    access_key: str | None = None  # these three are references
    secret_key: str | None = None
    passphrase: str | None = None
    keep: Retention = Retention()

    @property
    def secret_references(self) -> list[str]:
        return sorted({self.access_key or "", self.secret_key or "", self.passphrase or ""} - {""})

    @property
    def is_folder(self) -> bool:
        return not self.url.startswith("s3://")


class HostSpec(Wire):
    format: Literal[1] = 1
    name: str
    port: int
    data_dir: str  # absolute, or starting with ~
    python: str | None = None  # the user's own environment; None for one that `apply` builds
    shared_user: bool = False
    sidecar: SidecarSpec
    agents: tuple[AgentSpec, ...] = ()
    spend_limit: float | None = None
    timezone: str | None = None  # where a spend limit's day begins; set only beside a limit
    listen: tuple[str, ...] = ()  # addresses besides 127.0.0.1
    replica: ReplicaSpec | None = None

    @property
    def token_references(self) -> list[str]:
        return sorted({agent.token for agent in self.agents if agent.token})

    @property
    def injected_references(self) -> list[str]:
        """The secrets that the controller supplies; the node reads `host-file:` ones itself."""
        references = {*self.sidecar.secret_references, *self.token_references}
        references.update(self.replica.secret_references if self.replica else ())
        return sorted(ref for ref in references if not ref.startswith(HOST_FILE_PREFIX))

    def agent_named(self, name: str) -> AgentSpec:
        for agent in self.agents:
            if agent.name == name:
                return agent
        raise FleetmemError(f"{self.name} does not know {name} yet: fleetmem apply --limit {self.name}")

    def agent_in(self, user_id: str | None, agent_id: str | None) -> AgentSpec | None:
        return next((a for a in self.agents if a.ids == (user_id, agent_id)), None)


class Applied(Wire):
    """The node's `applied.json`."""

    format: Literal[1] = 1
    spec: HostSpec
    runner_python: str
    applied_at: float
    installed_at: float
    left_behind: tuple[str, ...] = ()  # collections and namespaces that earlier specs used
