"""Kuzu, watched at its own API: keep what a statement is about to change, and put it back."""

import threading
from collections.abc import Iterator
from typing import Any

import kuzu

from ..activity import FaultSource, current, note_fault
from ..errors import FaultError
from ..logs import describe
from .cypher import Node, Reach, changes_anything, parameters_in, reach_of, without_detach, without_index
from .kuzu_graph import Graph, edge_tables_of
from .undo_log import Key, UndoLog

Properties = dict[str, Any]


def _own(properties: Properties) -> Properties:
    return {name: value for name, value in properties.items() if not name.startswith("_")}


def _pattern(graph: Graph, name: str, table: str) -> str:
    return f"({name}:{table} {{{graph.keys[table]}: ${name}}})"


def _node(graph: Graph, node: Node) -> Properties | None:
    found = graph.rows(f"MATCH {_pattern(graph, 'a', node[0])} RETURN a", a=node[1])
    return _own(found[0][0]) if found else None


def _between(graph: Graph, table: str, source: Node, target: Node) -> str:
    return f"MATCH {_pattern(graph, 'a', source[0])}-[r:{table}]->{_pattern(graph, 'b', target[0])}"


def _all_edges(graph: Graph, node: Node) -> dict[Key, list[Properties]]:
    edges: dict[Key, list[Properties]] = {}
    for table, source, target in graph.edge_tables:
        ends = f"RETURN a.{graph.keys[source]}, b.{graph.keys[target]}, r"
        found = []
        if source == node[0]:
            outward = f"MATCH {_pattern(graph, 'a', source)}-[r:{table}]->(b:{target}) {ends}"
            found += graph.rows(outward, a=node[1])
        if target == node[0]:
            inward = f"MATCH (a:{source})-[r:{table}]->{_pattern(graph, 'b', target)} {ends}"
            found += graph.rows(inward, b=node[1])
        for a, b, edge in found:
            edges.setdefault(("edges", table, source, a, target, b), []).append(_own(edge))
    return edges


def _images(graph: Graph, log: UndoLog, reach: Reach) -> Iterator[tuple[Key, Any]]:
    if any(log.images.get(("node", *node), True) is None for node in reach.nodes):
        return  # the attempt made this node, and its edges will go with it
    if reach.edge_table:
        source, target = reach.nodes
        found = graph.rows(
            f"{_between(graph, reach.edge_table, source, target)} RETURN r", a=source[1], b=target[1]
        )
        yield ("edges", reach.edge_table, *source, *target), [_own(edge) for [edge] in found]
        return
    [node] = reach.nodes
    yield ("node", *node), (image := _node(graph, node))
    if reach.deletes and image:
        yield from _all_edges(graph, node).items()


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


def _literal(properties: Properties) -> tuple[str, Properties]:
    given = {name: value for name, value in properties.items() if value is not None}
    text = ", ".join(f"{name}: $p_{name}" for name in given)
    return f"{{{text}}}" if given else "", {f"p_{name}": value for name, value in given.items()}


def _restore_node(graph: Graph, node: Node, image: Properties | None) -> None:
    match = f"MATCH {_pattern(graph, 'a', node[0])}"
    now = _node(graph, node)
    if image is None:
        if now:
            graph.rows(f"{match} DETACH DELETE a", a=node[1])
    elif now is None:
        text, values = _literal(image)
        graph.rows(f"CREATE (:{node[0]} {text})", **values)
    else:
        for name, value in image.items():
            if now[name] != value:
                graph.rows(f"{match} SET a.{name} = $value", a=node[1], value=value)


def restore_graph(graph: Graph, log: UndoLog) -> None:
    """Safe to repeat, from any point."""
    for (table, key), image in log.of_kind("node").items():
        _restore_node(graph, (table, key), image)
    for (table, source, a, target, b), edges in log.of_kind("edges").items():
        between = _between(graph, table, (source, a), (target, b))
        if [_own(edge) for [edge] in graph.rows(f"{between} RETURN r", a=a, b=b)] == edges:
            continue
        graph.rows(f"{between} DELETE r", a=a, b=b)
        ends = f"MATCH {_pattern(graph, 'a', source)}, {_pattern(graph, 'b', target)}"
        for edge in edges:
            text, values = _literal(edge)
            graph.rows(f"{ends} CREATE (a)-[:{table} {text}]->(b)", a=a, b=b, **values)
