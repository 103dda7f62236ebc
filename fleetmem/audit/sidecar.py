"""One sidecar under audit: the settings that it runs with, and all else that its checks judge it by."""

from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property

from fleetmem.audit.survey import FoundCollection, HermesProfile, Namespace, Sidecar
from fleetmem.checks.verdict import Verdicts
from fleetmem.protocol.spec import SidecarSpec, StoreKind

_HOUR = 3600
RECENT = 48 * _HOUR  # A nightly digest may miss one night.
TAKE_OVER = "let fleetmem run it (begin with `fleetmem adopt`, on the host that you audited)"
OPENAI_URL = "https://api.openai.com/v1"
STORE_KEY = "MEMORY_VECTOR_API_KEY"
LLM_KEYS = ("MEMORY_LLM_API_KEY", "LLM_API_KEY", "OPENAI_API_KEY")
LLM_URLS = ("MEMORY_LLM_BASE_URL", "LLM_BASE_URL", "OPENAI_BASE_URL")
EMBEDDER_KEYS = ("MEMORY_EMBEDDER_API_KEY", "EMBEDDING_API_KEY", "OPENAI_API_KEY")
EMBEDDER_URLS = ("MEMORY_EMBEDDER_BASE_URL", "EMBEDDING_BASE_URL", "OPENAI_BASE_URL")


class Origin(StrEnum):
    LOG = "the sidecar's start-up log"
    VARIABLE = "the sidecar's environment"
    DEFAULT = "Hy-Memory's default"
    HIDDEN = "it cannot be seen"


@dataclass(frozen=True)
class FoundSetting:
    """`value` is None only if it is hidden."""

    value: str | None
    origin: Origin
    variable: str

    @property
    def evidence(self) -> str:
        if self.origin is Origin.DEFAULT:
            return f"{self.variable} is not set, so {self.origin} holds"
        if self.origin is Origin.HIDDEN:
            return f"{self.variable} may hold a secret, or was set by a launcher or a .env since changed"
        return f"{self.variable} in {self.origin}" if self.origin is Origin.VARIABLE else self.origin


@dataclass(frozen=True)
class ModelSettings:
    model: FoundSetting
    url: FoundSetting
    key: int | None  # Equal for equal keys; 0 for none, and None if that is not known.


@dataclass(frozen=True)
class SidecarSettings:
    mode: FoundSetting
    llm: ModelSettings
    embedder: ModelSettings
    dims: int | None
    collection: str | None  # Without the width that Hy-Memory appends.
    vector_store: str
    store_url: str | None  # None for an embedded store.
    graph_store: str

    @property
    def chroma_collection(self) -> str | None:
        return None if None in (self.collection, self.dims) else f"{self.collection}_{self.dims}"


def effective_settings(sidecar: Sidecar) -> SidecarSettings:
    """What it logged, else its variables, else Hy-Memory's defaults."""
    variables, log = sidecar.variables, sidecar.log
    sees_all = sidecar.is_stock_server and not sidecar.dotenv_changed

    def setting(names: tuple[str, ...], default: str, logged: str | None = None) -> FoundSetting:
        name = next((name for name in names if name in variables.values | variables.withheld), None)
        if logged and (name or logged != default):
            return FoundSetting(logged, Origin.LOG, names[0])
        if name and name in variables.values:
            return FoundSetting(variables.values[name], Origin.VARIABLE, name)
        if name is None and (sees_all or logged):
            return FoundSetting(default, Origin.DEFAULT, names[0])
        return FoundSetting(None, Origin.HIDDEN, name or names[0])

    def key(names: tuple[str, ...]) -> int | None:
        held = (variables.withheld[name] for name in names if name in variables.withheld)
        return next(held, 0 if sees_all else None)

    logged_name, _, logged_dims = (log.collection or "").rpartition("_")
    dims = setting(("MEMORY_EMBEDDING_DIMS",), "1536", logged_dims).value
    return SidecarSettings(
        mode=setting(("MEMORY_MODE",), "pro", log.mode),
        llm=ModelSettings(
            setting(("MEMORY_LLM_MODEL",), "gpt-4.1-nano"), setting(LLM_URLS, OPENAI_URL), key(LLM_KEYS)
        ),
        embedder=ModelSettings(
            setting(("MEMORY_EMBEDDER_MODEL",), "text-embedding-3-small", log.embedder),
            setting(EMBEDDER_URLS, OPENAI_URL),
            key(EMBEDDER_KEYS),
        ),
        dims=None if dims is None else int(dims) if dims.isdecimal() else 1536,
        collection=setting(("MEMORY_COLLECTION_NAME",), "agent_memories", logged_name).value,
        vector_store=(log.vector_store or variables.values.get("MEMORY_VECTOR_STORE", "chroma"))
        .strip()
        .lower(),
        store_url=_store_url(variables.values, bool(variables.withheld.get(STORE_KEY))),
        graph_store=log.graph_store or variables.values.get("MEMORY_GRAPH_PROVIDER", "kuzu"),
    )


def _store_url(values: dict[str, str], has_key: bool) -> str | None:
    """As Hy-Memory's clients make it: Qdrant's turns to TLS when it has a key."""
    if not (host := values.get("MEMORY_VECTOR_HOST")):
        return None
    is_qdrant = values.get("MEMORY_VECTOR_STORE", "").strip().lower() == "qdrant"
    port = values.get("MEMORY_VECTOR_PORT") or (6333 if is_qdrant else 8000)
    return host if "://" in host else f"http{'s' * (is_qdrant and has_key)}://{host}:{port}"


@dataclass(frozen=True)
class AuditedSidecar:
    """`wanted` and `agents` come from an inventory, and are None without one."""

    host: str
    now: float
    sidecar: Sidecar
    profiles: tuple[HermesProfile, ...] = ()
    wanted: SidecarSpec | None = None
    agents: frozenset[tuple[str, str]] | None = None

    @cached_property
    def settings(self) -> SidecarSettings:
        return effective_settings(self.sidecar)

    @property
    def blindness(self) -> str | None:
        """Why the stored memories cannot be counted."""
        if self.settings.vector_store not in list(StoreKind):
            return f"the memories are in {self.settings.vector_store}, which fleetmem cannot see into"
        if self.settings.chroma_collection is None:
            return "the collection in use is not known"
        return self.sidecar.census.error

    @property
    def collection(self) -> FoundCollection | None:
        name = self.settings.chroma_collection
        return next((each for each in self.sidecar.census.collections if each.name == name), None)

    @property
    def namespaces(self) -> list[Namespace]:
        namespaces = self.collection.namespaces if self.collection else ()
        return [each for each in namespaces if each.memories + each.raw]

    @property
    def readers(self) -> set[tuple[str, str]]:
        """The namespaces in which some known agent looks."""
        return {(p.user_id, p.agent_id) for p in self.profiles if p.user_id} | (self.agents or set())

    def is_recent(self, moment: float | None) -> bool:
        return moment is not None and self.now - moment <= RECENT

    def ago(self, moment: float) -> str:
        seconds = max(self.now - moment, 0)
        if seconds < 2 * _HOUR:
            return f"{seconds / 60:.0f} min ago"
        if seconds <= RECENT:
            return f"{seconds / _HOUR:.0f} h ago"
        return f"{seconds / (24 * _HOUR):.0f} days ago"

    def about(self, check: str, expected: str, agent: str | None = None) -> Verdicts:
        return Verdicts(self.host, check, expected, agent)
