"""Repairs a copy of the bank that nothing else has open, and then has Hy-Memory open it."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..activity import Activity, current, setting
from ..attempts.ledger import Ledger
from ..attempts.registry import Attempts
from ..bank import Bank
from ..errors import FaultError, StartCheck, StartError
from ..hy_memory.client import embed
from ..hy_memory.versions import adapter
from ..rows import FACT, Vector
from ..settings import RunnerSettings
from ..stores import vector_store_class
from ..stores.kuzu_graph import Graph
from ..stores.kuzu_images import restore_graph
from ..stores.kuzu_repair import carry_over, move_graph, remove_graph, rewrite_texts
from ..stores.undo_log import UndoLog
from ..stores.vector_store import VectorStore
from .erasure import STRUCTURE, copy_without, erased
from .namespace import move_rows
from .rows import Progress, clear_marks, gather, hide_duplicates


class BankRepair:
    def __init__(self, settings: RunnerSettings, job: dict[str, Any], progress: Progress) -> None:
        self._settings = settings
        self._job = job
        self._progress = progress
        self._counts: dict[str, int] = {}
        self._graph_path = settings.graph_file
        self._loop = asyncio.new_event_loop()
        self._embedder = adapter().new_embed_service()

    def run(self) -> dict[str, int]:
        os.chdir(self._settings.data_dir)
        try:
            self._repair_stores()
            self._try_out()
        except FaultError as error:
            raise StartError(StartCheck.SIDECAR, str(error)) from error
        return self._counts

    def _repair_stores(self) -> None:
        kind, name = self._job["kind"], f"{self._settings.collection}_{self._settings.dims}"
        store_class = vector_store_class(self._settings.vector_store)
        if kind == "embeddings" and self._job["embed_all"]:
            store_class.remove_index(self._settings.stores, name)
        folder = self._settings.stores
        if kind == "erasure":  # the old files go with the workshop
            folder = Path("old").absolute()
            folder.mkdir()
            shutil.move(store_class.own_files(self._settings.stores), store_class.own_files(folder))
        store = store_class.open(folder)
        graph = self._old_graph()
        self._undo_interrupted_writes(store, graph)
        if kind == "erasure":
            self._erase(store, store_class.open(self._settings.stores), graph, self._job["pattern"])
            return
        arrivals: list[str] = []
        if kind == "embeddings":
            self._counts["embedded"], arrivals = gather(
                store, name, self._embed, self._progress, embed_all=self._job["embed_all"]
            )
        collection = store.collection(name)
        if kind == "namespace":
            moves = {tuple(move["source"]): tuple(move["target"]) for move in self._job["moves"]}
            arrivals = move_rows(collection, moves, self._job["users"])
            self._counts["moved"] = len(arrivals)
            if graph:
                move_graph(graph, moves)
        self._counts["duplicates"] = hide_duplicates(collection, arrivals)
        if graph is None:
            remove_graph(self._graph_path)
            self._counts["marks_cleared"] = clear_marks(collection)
            self._counts["graph_rebuilt"] = self._settings.mode == "ultra"
        elif kind == "embeddings" and (self._job["embed_all"] or graph.dims() != self._settings.dims):
            self._carry_over(graph)
        else:
            graph.close()

    def _erase(self, old: VectorStore, new: VectorStore, graph: Graph | None, pattern: str) -> None:
        self._counts["embedded"] = copy_without(old, new, pattern, self._embed, self._progress)
        if graph:
            rewrite_texts(graph, lambda name, text: text if STRUCTURE.search(name) else erased(text, pattern))
            self._carry_over(graph)

    def _old_graph(self) -> Graph | None:
        """None if it is to be made anew."""
        if self._job["kind"] == "graph" or not self._graph_path.exists():
            return None
        try:
            return Graph(self._graph_path)
        except StartError:
            if self._job["kind"] in ("namespace", "erasure"):
                raise
            return None  # reported as `graph_rebuilt`

    def _undo_interrupted_writes(self, store: VectorStore, graph: Graph | None) -> None:
        """Before the repair, since an undo log names rows as they were."""
        ledger = Ledger(self._settings.ledger_file)
        for left in UndoLog.left_in(self._settings.undo_folder):
            if ledger.result(left.attempt_id) is None:
                store.restore(left)
                if graph:
                    restore_graph(graph, left)
            left.erase()
        ledger.close()

    def _carry_over(self, old: Graph) -> None:
        self._progress("embedding the graph's schemas and topics")
        path = self._graph_path.with_name("new_graph")
        new = Graph(path)
        carry_over(old, new, self._settings.dims, self._embed)
        old.close()
        new.close()
        remove_graph(self._graph_path)
        path.rename(self._graph_path)

    def _try_out(self) -> None:
        bank = Bank(self._settings)
        Attempts(bank).close()
        if bank.graph and bank.adapter.has_fact_nodes:
            self._sync_fact_nodes(bank, bank.graph)
        if bank.graph:
            self._counts["schemas"] = sum(count["schemas"] for count in bank.graph.schema_counts())
        bank.close()

    def _sync_fact_nodes(self, bank: Bank, graph: Graph) -> None:
        statuses, ids, done = graph.fact_statuses(), bank.collection.ids({"layer": FACT}), 0
        for page in bank.collection.pages(ids):
            with setting(current, Activity(self._job["attempt_id"])):
                absent = [row_id for row_id, row in page.items() if row["node_id"] not in statuses]
                bank.adapter.add_fact_nodes(bank.client, absent)
            for row in page.values():
                if statuses.get(row["node_id"], row["status"]) != row["status"]:
                    graph.set_status(row["node_id"], row["status"])
            done += len(page)
            self._progress(f"{done} of {len(ids)} facts are in the graph")

    def _embed(self, texts: Sequence[str]) -> list[Vector]:
        with setting(current, Activity(self._job["attempt_id"])):
            return self._loop.run_until_complete(embed(self._embedder, texts))
