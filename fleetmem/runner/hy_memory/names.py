"""Every name inside Hy-Memory that the runner uses. It reaches them through these lists alone, and checks
each list at start, so a version that lacks one is refused before it has touched a write.
"""

import contextlib
import importlib
import operator
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable
from enum import Enum
from pathlib import Path
from typing import Any

from ..errors import StartCheck, StartError
from ..logs import describe
from ..stores import GRAPH_LIBRARY
from ..stores.vector_store import OpenedStore, VectorStore


class _InModule(Enum):
    """Each value is `module:attribute` under hy_memory."""

    def find(self) -> Any:
        return _resolve(self.value)

    def set(self, value: object) -> None:
        module, _, path = self.value.partition(":")
        owner, _, last = path.rpartition(".")
        setattr(_resolve(f"{module}:{owner}"), last, value)

    def wrap(self, wrapper: Callable[[Any], Any]) -> None:
        self.set(wrapper(self.find()))


class Name(_InModule):
    """In every version."""

    GET_CLIENT = "server:_get_client"
    HANDLER = "server:MemoryHTTPHandler"
    HANDLE_GET = "server:MemoryHTTPHandler.do_GET"
    HANDLE_POST = "server:MemoryHTTPHandler.do_POST"
    HANDLE_PUT = "server:MemoryHTTPHandler.do_PUT"
    HANDLE_DELETE = "server:MemoryHTTPHandler.do_DELETE"
    GET_ENV_BOOL = "config:_get_env_bool"
    CONFIG_FROM_ENV = "config:MemoryConfig.from_env"
    CLIENT = "client:HyMemoryClient"
    PARSE_INPUT = "client:HyMemoryClient._parse_input"
    SPAWN_SEARCH_DEDUP = "client:HyMemoryClient._spawn_search_dedup"
    INSTALL_TRACES = "client:HyMemoryClient._install_pipeline_observability_hooks"
    EXTRACTOR = "agent.extractor:Extractor"
    EXTRACT = "agent.extractor:Extractor.extract"
    MEM_AGENT = "agent.mem_agent:MemAgent"
    RECONCILE = "agent.reconciler:MemoryReconciler.reconcile"
    SEARCH_QUERIES = "agent.reconciler:MemoryReconciler._generate_search_queries"
    HAS_TOOL_MESSAGE = "coding.preproc:has_any_tool_message"
    STRIP_TOOL_MESSAGES = "coding.preproc:strip_tool_messages"
    EMBED_SERVICE = "core.embed_service:EmbedService"
    EMBED_QUEUED = "core.embed_service:EmbedService.embed_queued"
    EMBED_WITH_META = "core.embed_service:EmbedService.embed_with_meta"
    EMBED_BATCH = "core.embed_service:EmbedService.embed_batch"
    EMBED_STATS = "core.embed_service:EmbedService.get_stats"
    CLEAR_EMBED_CACHE = "core.embed_service:EmbedService.clear_cache"
    GRAPH_NODES = "data.graph_store_kuzu:KuzuGraphStore.get_all_nodes"
    MEMORY_NODE = "models.memory:MemoryNode"
    MEMORY_LAYER = "models.memory:MemoryLayer"
    MEMORY_STATUS = "models.memory:MemoryStatus"
    EXISTING_TAGS = "pipelines.writer:MemoryWriter._collect_existing_tags"
    RECENT_HISTORY = "pipelines.writer:MemoryWriter._get_recent_history"
    RECONCILE_LOGGER = "pipelines._retrieval.reconcile_retrieval:logger"
    PREPARE_MATERIALS = "pipelines.system2_agent:prepare_materials"
    RUN_DIGEST_AGENT = "pipelines.system2_agent:run_system2_agent"
    SWEEP = "pipelines.cross_domain_sweeper:CrossDomainSweeper.sweep"
    LOGGING_CONFIGURED = "utils.log_setup:_logging_configured"


class NameOf2(_InModule):
    """From 2.0 on."""

    EMBED_QUEUED_WITH_META = "core.embed_service:EmbedService.embed_queued_with_meta"
    IS_UNDIGESTED = "pipelines.system2_agent:fact_has_unreviewed_sources"
    PROJECT = "pipelines._graph.projector:project_memories_to_graph"


class ClientName(Enum):
    """On the open client. A vector store's module adds the few that are its own, in `adopt`."""

    MODE = "mode"
    CONFIG = "_config"
    LLM_MODEL = "_config.llm.model"
    EMBEDDER_MODEL = "_config.embedder.model"
    DIMS = "_config.vector_store.embedding_dims"
    VECTORS_FOLDER = "_config.vector_store.persist_directory"
    RUN = "_loop_thread.run"
    CACHE = "_cache"
    STORE_TRACE = "_cache.store_pipeline_log"
    EMBED_SERVICE = "_embed_service"
    EMBED = "_embed_service.embed"
    VECTOR_STORE = "_vector_store"
    SEARCH_VECTORS = "_vector_store.search"
    NODES_BY_ID = "_vector_store.get_by_ids"
    ROW_ID = "_vector_store._node_id_to_point_id"
    NODE_TO_PAYLOAD = "_vector_store._node_to_payload"
    GRAPH_STORE = "_graph_store"

    def of(self, client: Any) -> Any:
        return _attribute(client, self.value)


# What Hy-Memory would import during the first search or write, while an agent waits.
LAZY_PACKAGES = ("hy_memory.agent", "hy_memory.pipelines", "hy_memory.utils")
LAZY_MODULES = (
    "hy_memory.data.cache_sqlite",
    "hy_memory.metrics",
    "openai.resources",
    "anyio._backends._asyncio",
)


def version() -> str:
    return str(sys.modules["hy_memory"].__version__)


def _missing(name: str) -> StartError:
    message = f"Hy-Memory {version()} has no {name}, which fleetmem needs. Use 1.2.21 or 2.0.6."
    return StartError(StartCheck.VERSION, message)


def _resolve(name: str) -> Any:
    try:
        return pkgutil.resolve_name(f"hy_memory.{name}")
    except (ImportError, AttributeError):
        raise _missing(f"hy_memory.{name.replace(':', '.').rstrip('.')}") from None


def _attribute(client: Any, path: str) -> Any:
    try:
        return operator.attrgetter(path)(client)
    except AttributeError:
        raise _missing(f"{type(client).__name__}.{path}") from None


def require(names: Iterable[_InModule]) -> None:
    for name in names:
        name.find()


def adopt_vector_store(client: Any, store: type[VectorStore]) -> OpenedStore:
    return store.adopt(lambda name: _attribute(client, f"{ClientName.VECTOR_STORE.value}.{name}"))


def digest_method() -> Any:
    return getattr(Name.CLIENT.find(), "async_evolve", None) or _resolve("client:HyMemoryClient.async_digest")


def _import_without_dotenv() -> None:
    """Hy-Memory loads the first .env above its own folder, and reads settings in the same import."""
    path_class: Any = Path
    exists, environment = Path.exists, dict(os.environ)
    path_class.exists = lambda path, **options: path.name != ".env" and exists(path, **options)
    try:
        importlib.import_module("hy_memory")
    finally:
        path_class.exists = exists
    for name in os.environ.keys() - environment.keys():  # in case a later version looks in another way
        del os.environ[name]


def load(store: type[VectorStore], libraries: Iterable[str]) -> None:
    """Import Hy-Memory untouched by its surroundings."""
    modules: dict[str, Any] = sys.modules
    modules["tiktoken"] = None  # it downloads its tables, on 2.x again for every text
    try:
        _import_without_dotenv()
        for library in (*libraries, GRAPH_LIBRARY):
            importlib.import_module(library)
    except ImportError as error:
        package = {"faiss": "faiss-cpu", "qdrant_client": "qdrant-client"}.get(str(error.name), "hy-memory")
        message = f"{sys.executable} cannot import {error.name or describe(error)}. Install {package} there."
        raise StartError(StartCheck.VERSION, message) from error
    require(Name)
    digest_method()
    lazy = [*store.lazy_modules, *LAZY_MODULES]
    for package in LAZY_PACKAGES:
        folders = importlib.import_module(package).__path__
        lazy += [module.name for module in pkgutil.walk_packages(folders, f"{package}.")]
    for name in lazy:
        with contextlib.suppress(ImportError):  # only a head start: whoever needs it will import it again
            importlib.import_module(name)
