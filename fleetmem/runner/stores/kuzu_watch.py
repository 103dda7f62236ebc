"""Kuzu, watched at its own API: keep what a statement is about to change."""

import threading
from collections.abc import Iterator
from typing import Any

import kuzu

from ..activity import FaultSource, current, note_fault
from ..errors import FaultError
from ..logs import describe
from .cypher import Reach, changes_anything, parameters_in, reach_of, without_detach, without_index
from .kuzu_graph import Graph, edge_tables_of
from .kuzu_images import Properties, all_edges, edges_between, node_image
from .undo_log import Key, UndoLog


def _images(graph: Graph, log: UndoLog, reach: Reach) -> Iterator[tuple[Key, Any]]:
    is_new = any(log.images.get(("node", *node), True) is None for node in reach.nodes)
    if reach.edge_table:
        source, target = reach.nodes
        key = ("edges", reach.edge_table, *source, *target)
        if is_new:
            log.implied[key] = None
        elif key not in log.images:
            yield key, edges_between(graph, reach.edge_table, source, target)
        return
    [node] = reach.nodes
    if is_new or (("node", *node) in log.images and not reach.deletes):
        return
    yield ("node", *node), (image := node_image(graph, node))
    if reach.deletes and image:
        yield from all_edges(graph, node).items()


def _remember(graph: Graph, log: UndoLog, statement: str, parameters: Properties) -> None:
    reach = reach_of(statement, parameters, graph.keys)
    if reach is None:
        raise FaultError("Hy-Memory tried a change that could not be undone")
    log.keep(list(_images(graph, log, reach)))


def watch_kuzu(graph: Graph | None) -> None:
    connection_class: Any = kuzu.Connection
    execute = connection_class.execute
    one_writer = threading.Lock()  # Kuzu refuses a second write transaction, and does not wait

    def change(connection: Any, statement: str, parameters: Properties) -> Any:
        activity = current.get()
        if activity and activity.read_only:
            raise FaultError("a search may not change the graph")
        with one_writer:
            if activity and activity.log and graph:
                _remember(graph, activity.log, statement, parameters)
            for step in without_detach(statement, graph.edge_tables if graph else edge_tables_of(connection)):
                result = execute(connection, step, parameters)
            return result

    def watched(connection: Any, statement: str, parameters: Properties | None = None) -> Any:
        used = parameters_in(statement, parameters or {})
        try:
            if changes_anything(statement):
                return change(connection, statement, used)
            return execute(connection, without_index(statement), used)
        except Exception as error:
            if "CREATE_VECTOR_INDEX" not in statement:  # tried whenever Hy-Memory opens the graph
                note_fault(FaultSource.GRAPH, f"the graph failed ({describe(error)})")
            raise

    connection_class.execute = watched
