"""Repairs a copy of the bank that nothing else has open, and then has Hy-Memory open it."""

import asyncio
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..activity import Activity, current, setting
from ..attempts.ledger import Ledger
from ..attempts.registry import Attempts
from ..bank import Bank
from ..errors import FaultError, StartCheck, StartError, StoreOutageError
from ..hy_memory.client import embed
from ..hy_memory.versions import adapter
from ..rows import FACT, Vector
from ..settings import RunnerSettings
from ..stores.choice import class_found_in, vector_store_class
from ..stores.kuzu_graph import Graph
from ..stores.kuzu_images import restore_graph
from ..stores.kuzu_repair import carry_over, move_graph, remove_graph, rewrite_texts
from ..stores.undo_log import UndoLog
from ..stores.vector_store import VectorStore
from .erasure import STRUCTURE, erased, erased_page
from .namespace import move_rows
from .rows import Page, Progress, clear_marks, copy_rows, gather, hide_duplicates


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
        except (FaultError, StoreOutageError) as error:
            raise StartError(StartCheck.SIDECAR, str(error)) from error
        return self._counts

    def _repair_stores(self) -> None:
        kind, name, settings = self._job["kind"], self._settings.collection_name, self._settings
        if kind in ("erasure", "store"):
            self._copy_to_fresh_files(self._job.get("pattern"))
            return
        store_class = vector_store_class(settings.store)
        if kind == "embeddings" and self._job["embed_all"]:
            store_class.remove_index(settings.stores, name)
        store = store_class.open(settings.stores, settings)
        graph = self._old_graph()
        self._undo_interrupted_writes(store, graph)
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

    def _copy_to_fresh_files(self, pattern: str | None) -> None:
        """Into the store that the settings name, and without the text if there is one."""
        settings, aside = self._settings, Path("old").absolute()  # the old files go with the workshop
        if (found := class_found_in(settings.stores)) is None:
            raise FaultError("no runner has opened this bank yet")
        aside.mkdir()
        shutil.move(found.own_files(settings.stores), found.own_files(aside))
        old, graph = found.open(aside, settings), self._old_graph()
        self._undo_interrupted_writes(old, graph)
        # A bank that moves is marked as this host's, since it may come from another host's snapshot.
        new = vector_store_class(settings.store).create(settings.stores, settings, old if pattern else None)
        counts = self._counts = Counter()

        def rewrite(page: Page) -> Page:
            if pattern is None:
                counts["moved"] += len(page)
                return page
            changed = erased_page(page, pattern, self._embed)
            counts["embedded"] += sum(changed[key].text != page[key].text for key in page)
            return changed

        copy_rows(old, new, rewrite, self._progress)
        if graph and pattern:
            rewrite_texts(graph, lambda name, text: text if STRUCTURE.search(name) else erased(text, pattern))
            self._carry_over(graph)
        elif graph:
            graph.close()

    def _old_graph(self) -> Graph | None:
        """None if it is to be made anew."""
        if self._job["kind"] == "graph" or not self._graph_path.exists():
            return None
        try:
            return Graph(self._graph_path)
        except StartError:
            if self._job["kind"] in ("namespace", "erasure", "store"):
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
        bank.client.store.require_ready()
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
