"""What the node asks for, and the environment that makes Hy-Memory do just that."""

import json
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from .errors import StartCheck, StartError

LLM_TIMEOUT = EMBEDDER_TIMEOUT = 86400  # the meter does the waiting, with the inventory's timeouts

# The user's `env` may change these. Traces and history copy memory text, undone attempts included.
DEFAULTS = {
    "MEMORY_HISTORY_ENABLE": "false",
    "MEMORY_PIPELINE_TRACE_ENABLED": "false",
    "MEMORY_TRACE_ENABLED": "false",
    "MEMORY_EXISTING_TAGS_CACHE_TTL_SEC": "0",  # the runner keeps its own, which knows about undo
    # At its own 0.95, Hy-Memory drops one of two facts that differ in a name or a number, and tells nobody.
    "MEMORY_DEDUP_THRESHOLD": "0.9999",
    "LANG": "C.UTF-8",
}

# Each would move a store out of the data folder, where no lock, snapshot or undo reaches it.
FORBIDDEN = (
    "MEMORY_PERSIST_DIR",
    "MEMORY_GRAPH_DB_PATH",
    "MEMORY_CACHE_DB_PATH",
    "MEMORY_HISTORY_DB_PATH",
    "MEMORY_CODING_DB_PATH",
    "MEMORY_VECTOR_HOST",
)


@dataclass(frozen=True)
class StoreSettings:
    """Of any store but embedded Chroma."""

    kind: str
    place: str  # as the node names it
    title: str  # for messages
    owner: str  # marks the rows of a bank that is made now
    url: str | None = None
    api_key: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class RunnerSettings:
    node_pid: int
    data_dir: str
    home: str
    mode: str
    llm_model: str
    embedder_model: str
    dims: int
    collection: str
    meter_url: str
    meter_token: str = field(repr=False)
    store: StoreSettings | None = None
    reaches_server: bool = True  # false for a copy of the bank, while the store's server holds the real one
    intentions: int = 3
    env: dict[str, str] = field(default_factory=dict, repr=False)
    migrate_graph: bool = False
    repair: dict[str, Any] | None = None  # repair the bank and end, instead of serving it

    @classmethod
    def parse(cls, line: bytes) -> "RunnerSettings":
        try:
            given = json.loads(line)
            given["store"] = given.get("store") and StoreSettings(**given["store"])
            return cls(**{f.name: given[f.name] for f in fields(cls) if f.name in given})
        except (ValueError, TypeError, AttributeError) as error:
            raise StartError(StartCheck.SIDECAR, f"the runner cannot read its config: {error}") from error

    @property
    def collection_name(self) -> str:
        return f"{self.collection}_{self.dims}"

    @property
    def stores(self) -> Path:
        return Path(self.data_dir, "data")

    @property
    def graph_file(self) -> Path:
        return self.stores / "kuzu_db"

    @property
    def ledger_file(self) -> Path:
        return self.stores / "fleetmem_ledger.db"

    @property
    def undo_folder(self) -> Path:
        return self.stores / "fleetmem_undo"

    def environment(self) -> dict[str, str]:
        pinned = self._pinned()
        for name, value in self.env.items():
            if name in FORBIDDEN or pinned.get(name, value) != value:
                message = f"sidecar.env sets {name}, which fleetmem has to control. Remove it."
                raise StartError(StartCheck.SIDECAR, message)
        return {**DEFAULTS, "TMPDIR": self.home, **self.env, **pinned}

    def _pinned(self) -> dict[str, str]:
        return {
            "HOME": self.home,
            "MEMORY_DATA_DIR": self.data_dir,
            "MEMORY_MODE": self.mode,
            "MEMORY_COLLECTION_NAME": self.collection,
            "MEMORY_EMBEDDING_DIMS": str(self.dims),
            "MEMORY_VECTOR_STORE": "chroma",  # the others are given to it in Chroma's guise
            "MEMORY_GRAPH_PROVIDER": "kuzu",
            "MEMORY_CACHE_BACKEND": "sqlite",
            "MEMORY_LLM_PROVIDER": "openai",
            "MEMORY_LLM_MODEL": self.llm_model,
            "MEMORY_LLM_BASE_URL": self.meter_url,
            "MEMORY_LLM_API_KEY": self.meter_token,
            "MEMORY_LLM_TIMEOUT": str(LLM_TIMEOUT),
            "MEMORY_LLM_MAX_RETRIES": "1",  # this one counts tries, and the embedder's counts retries
            "MEMORY_EMBEDDER_PROVIDER": "openai",
            "MEMORY_EMBEDDER_MODEL": self.embedder_model,
            "MEMORY_EMBEDDER_BASE_URL": self.meter_url,
            "MEMORY_EMBEDDER_API_KEY": self.meter_token,
            "MEMORY_EMBEDDER_TIMEOUT": str(EMBEDDER_TIMEOUT),
            "MEMORY_EMBEDDER_MAX_RETRIES": "0",
            "MEMORY_CODING_ENABLED": "false",  # an agent's search never looks in the coding store
            "MEMORY_HIERARCHY_TOPIC_WRITE": "false",  # it prunes the graph in a way that cannot be undone
            "ANONYMIZED_TELEMETRY": "False",
            "HF_HUB_OFFLINE": "1",
            "NO_PROXY": "*",
        }
