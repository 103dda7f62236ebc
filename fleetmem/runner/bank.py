"""The open stores: this process's alone, and checked before Hy-Memory gets them."""

import fcntl
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .errors import StartCheck, StartError
from .hy_memory.adaptations import show_tags_from
from .hy_memory.client import Client
from .hy_memory.names import version
from .hy_memory.versions import adapter
from .settings import RunnerSettings
from .stores.choice import vector_store_class
from .stores.index_sample import IndexSample, sample_index
from .stores.kuzu_graph import Graph
from .stores.kuzu_images import restore_graph
from .stores.kuzu_watch import watch_kuzu
from .stores.undo_log import UndoLog
from .tags import KnownTags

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
        self.adapter = adapter()
        _lock(Path(settings.data_dir))
        settings.stores.mkdir(exist_ok=True)
        self.graph = self._open_graph() if self.adapter.has_graph(settings.mode) else None
        store_class = vector_store_class(settings.store)
        store_class.lend(settings)
        self.client = Client(store_class, settings.intentions)
        if self.client.has_graph != (self.graph is not None):
            raise StartError(
                StartCheck.VERSION, f"fleetmem cannot tell when Hy-Memory {version()} has a graph"
            )
        self.collection = self.client.collection
        self.tags = KnownTags(self.collection)
        show_tags_from(self.tags.of)
        self._index: tuple[float, IndexSample] | None = None
        watch_kuzu(self.graph)
        try:
            self._complete_older_rows()
        except Exception:
            # Only a runner that serves can report a damaged index. Its repair opens the bank again.
            if not self.index_sample().problem:
                raise

    def _complete_older_rows(self) -> None:
        """The oldest row shows whether that is due, so it is the last to be done."""
        defaults, collection = self.adapter.row_defaults, self.collection
        oldest = collection.get(list(filter(None, [collection.oldest_id()]))) if defaults else {}
        if any(self.settings.migrate_graph or defaults.keys() - row.keys() for row in oldest.values()):
            for page in collection.pages(collection.ids()[::-1]):
                lacking = {
                    key: {k: v for k, v in defaults.items() if k not in row} for key, row in page.items()
                }
                collection.update({key: fields for key, fields in lacking.items() if fields})

    def _open_graph(self) -> Graph:
        graph = Graph(self.settings.graph_file)
        found, wanted = graph.dims(), self.settings.dims
        if found not in (None, wanted):
            message = f"the graph holds vectors of {found} dimensions, and the embedder is set to {wanted}"
            raise StartError(StartCheck.DIMS, message, graph_dims=found)
        graph.require_columns(self.adapter.graph_columns, self.settings.migrate_graph)
        graph.lend()
        return graph

    def undo(self, log: UndoLog) -> None:
        self.client.store.restore(log)
        if log.of_kind("node") or log.of_kind("edges"):
            graph = self.graph or Graph(self.settings.graph_file)  # the attempt may have run in another mode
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
        graph, store = self.graph, self.client.store.facts()
        index = self.index_sample() if not store or store["in_step"] else None
        if index and index.problem and (store := self.client.store.facts()) and not store["in_step"]:
            index = None  # an outage began meanwhile, and says nothing of the index
        return {
            "version": version(),
            **self.client.facts(),
            "index": index and asdict(index),
            "store": store,
            "graph": graph
            and {"dims": graph.dims(), "problem": graph.problem, "schemas": graph.schema_counts()},
        }

    def close(self) -> None:
        self.client.store.close()
        self.client.close()
        if self.graph:
            self.graph.close()
