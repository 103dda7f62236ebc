"""Import Hy-Memory untouched by its surroundings, and make sure that it has every name the runner uses."""

import contextlib
import importlib
import os
import pkgutil
import sys
from pathlib import Path
from typing import Any

from ..errors import StartCheck, StartError
from ..logs import describe

NAMES = (
    "server:_get_client",
    "server:MemoryHTTPHandler.do_GET",
    "server:MemoryHTTPHandler.do_POST",
    "server:MemoryHTTPHandler.do_PUT",
    "server:MemoryHTTPHandler.do_DELETE",
    "config:_get_env_bool",
    "client:HyMemoryClient._parse_input",
    "client:HyMemoryClient._spawn_search_dedup",
    "client:HyMemoryClient._install_pipeline_observability_hooks",
    "agent.extractor:Extractor.extract",
    "agent.mem_agent:MemAgent",
    "agent.reconciler:MemoryReconciler.reconcile",
    "agent.reconciler:MemoryReconciler._generate_search_queries",
    "coding.preproc:has_any_tool_message",
    "coding.preproc:strip_tool_messages",
    "core.embed_service:EmbedService.embed_queued",
    "core.embed_service:EmbedService.embed_with_meta",
    "pipelines.writer:MemoryWriter._collect_existing_tags",
    "pipelines.writer:MemoryWriter._get_recent_history",
    "pipelines.system2_agent:prepare_materials",
    "pipelines.system2_agent:run_system2_agent",
    "pipelines.cross_domain_sweeper:CrossDomainSweeper.sweep",
    "utils.log_setup:_logging_configured",
)
CLIENT_NAMES = (
    "mode",
    "_config.llm.model",
    "_config.embedder.model",
    "_config.vector_store.embedding_dims",
    "_config.vector_store.persist_directory",
    "_vector_store._client",
    "_vector_store._collection",
    "_vector_store._node_id_to_point_id",
    "_graph_store",
)

# What Hy-Memory would import during the first search or write, while an agent waits.
LAZY_PACKAGES = ("hy_memory.agent", "hy_memory.pipelines", "hy_memory.utils")
LAZY_MODULES = (
    "hy_memory.data.vector_store_chroma",
    "hy_memory.data.graph_store_kuzu",
    "hy_memory.data.cache_sqlite",
    "hy_memory.metrics",
    "chromadb.api.rust",
    "chromadb.telemetry.product.posthog",
    "openai.resources",
    "anyio._backends._asyncio",
)


def version() -> str:
    return str(sys.modules["hy_memory"].__version__)


def _missing(name: str) -> StartError:
    message = f"Hy-Memory {version()} has no {name}, which fleetmem needs. Use 1.2.21 or 2.0.6."
    return StartError(StartCheck.VERSION, message)


def find(name: str) -> Any:
    """Look up `module:attribute` under hy_memory."""
    try:
        return pkgutil.resolve_name(f"hy_memory.{name}")
    except (ImportError, AttributeError):
        raise _missing(f"hy_memory.{name.replace(':', '.').rstrip('.')}") from None


def require_of(owner: Any, names: tuple[str, ...]) -> None:
    for name in names:
        found = owner
        for part in name.split("."):
            if not hasattr(found, part):
                raise _missing(f"{type(owner).__name__}.{name}")
            found = getattr(found, part)


def digest_method() -> Any:
    client = find("client:HyMemoryClient")
    return getattr(client, "async_evolve", None) or find("client:HyMemoryClient.async_digest")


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


def load() -> None:
    modules: dict[str, Any] = sys.modules
    modules["tiktoken"] = None  # it downloads its tables, on 2.x again for every text
    try:
        _import_without_dotenv()
        for store in ("chromadb", "kuzu"):
            importlib.import_module(store)
    except ImportError as error:
        message = f"{sys.executable} cannot import {error.name or describe(error)}. Install hy-memory there."
        raise StartError(StartCheck.VERSION, message) from error
    for name in NAMES:
        find(name)
    digest_method()
    lazy = list(LAZY_MODULES)
    for package in LAZY_PACKAGES:
        folders = importlib.import_module(package).__path__
        lazy += [module.name for module in pkgutil.walk_packages(folders, f"{package}.")]
    for name in lazy:
        with contextlib.suppress(ImportError):  # only a head start: whoever needs it will import it again
            importlib.import_module(name)
