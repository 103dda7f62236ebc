"""The open stores: this process's alone, and checked before Hy-Memory gets them."""

import fcntl
import functools
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .errors import StartCheck, StartError
from .hy_memory import names
from .settings import RunnerSettings
from .stores.chroma_watch import restore_rows
from .stores.index_sample import IndexSample, sample_index
from .stores.kuzu_graph import Graph
from .stores.kuzu_watch import restore_graph, watch_kuzu
from .stores.undo_log import UndoLog

_INDEX_SAMPLE = 24
_SAMPLE_LASTS = 60.0


def _lock(data_dir: Path) -> None:
    """Held until the process ends. Chroma has no lock of its own, and two writers damage it."""
    data_dir.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(data_dir / "fleetmem.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StartError(StartCheck.SIDECAR, f"another runner has {data_dir} open") from None


class Bank:
    def __init__(self, settings: RunnerSettings) -> None:
        self.settings = settings
        self.version: str = names.version()
        _lock(Path(settings.data_dir))
        settings.stores.mkdir(exist_ok=True)
        self._graph_path = settings.graph_file
        self.graph = self._open_graph() if self._wants_graph() else None
        self.client = names.find("server:_get_client")()
        names.require_of(self.client, names.CLIENT_NAMES)
        if (self.client._graph_store is None) != (self.graph is None):
            raise StartError(
                StartCheck.VERSION, f"fleetmem cannot tell when Hy-Memory {self.version} has a graph"
            )
        # The stock server has no way to ask for intentions.
        self.client.search = functools.partial(self.client.search, intention_limit=settings.intentions)
        self.collection = self.client._vector_store._collection
        self._index: tuple[float, IndexSample] | None = None
        watch_kuzu(self.graph)

    def _wants_graph(self) -> bool:
        if self.settings.mode == "pro" and not self.version.startswith("1."):
            return bool(names.find("config:_get_env_bool")("MEMORY_ENABLE_GRAPH", False))
        return self.settings.mode == "ultra"

    def _open_graph(self) -> Graph:
        graph = Graph(self._graph_path)
        found, wanted = graph.dims(), self.settings.dims
        if found not in (None, wanted):
            message = f"the graph holds vectors of {found} dimensions, and the embedder is set to {wanted}"
            raise StartError(StartCheck.DIMS, message, graph_dims=found)
        if not self.version.startswith("1."):
            graph.suit_version_2(self.settings.migrate_graph)
        graph.lend()
        return graph

    def row_id(self, memory_id: str) -> str:
        return str(self.client._vector_store._node_id_to_point_id(memory_id))

    def undo(self, log: UndoLog) -> None:
        restore_rows(self.client._vector_store._client, log)
        if log.of_kind("node") or log.of_kind("edges"):
            graph = self.graph or Graph(self._graph_path)  # the attempt may have run in another mode
            restore_graph(graph, log)
            if graph is not self.graph:
                graph.close()
        log.erase()

    def index_sample(self) -> IndexSample:
        """Reports come often, so a sample that found the index sound serves for a while."""
        at, sample = self._index or (0.0, IndexSample(0, 0))
        if time.monotonic() - at > _SAMPLE_LASTS or sample.problem or not sample.rows:
            sample = sample_index(self.collection, _INDEX_SAMPLE)
            self._index = time.monotonic(), sample
        return sample

    def facts(self) -> dict[str, Any]:
        config, graph = self.client._config, self.graph
        return {
            "version": self.version,
            "mode": self.client.mode,
            "llm_model": config.llm.model,
            "embedder_model": config.embedder.model,
            "dims": config.vector_store.embedding_dims,
            "collection": self.collection.name,
            "data_dir": str(Path(config.vector_store.persist_directory).parents[1]),
            "index": asdict(self.index_sample()),
            "graph": graph
            and {"dims": graph.dims(), "problem": graph.problem, "schemas": graph.schema_counts()},
        }

    def close(self) -> None:
        self.client.close()
        if self.graph:
            self.graph.close()
