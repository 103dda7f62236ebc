"""Images of the graph's nodes and edges: reading them, and making the graph match them."""

from typing import Any

from .cypher import Node
from .kuzu_graph import Graph
from .undo_log import Key, UndoLog

Properties = dict[str, Any]


def own_properties(properties: Properties) -> Properties:
    return {name: value for name, value in properties.items() if not name.startswith("_")}


def _pattern(graph: Graph, name: str, table: str) -> str:
    return f"({name}:{table} {{{graph.keys[table]}: ${name}}})"


def node_image(graph: Graph, node: Node) -> Properties | None:
    found = graph.rows(f"MATCH {_pattern(graph, 'a', node[0])} RETURN a", a=node[1])
    return own_properties(found[0][0]) if found else None


def _between(graph: Graph, table: str, source: Node, target: Node) -> str:
    return f"MATCH {_pattern(graph, 'a', source[0])}-[r:{table}]->{_pattern(graph, 'b', target[0])}"


def _hint(source: str) -> str:
    """Kuzu would walk from the user, through an edge for every memory in the bank."""
    return "HINT a JOIN (b JOIN r)" if source == "User" else ""


def all_edges(graph: Graph, node: Node) -> dict[Key, list[Properties]]:
    edges: dict[Key, list[Properties]] = {}
    for table, source, target in graph.edge_tables:
        ends = f"RETURN a.{graph.keys[source]}, b.{graph.keys[target]}, r"
        found = []
        if source == node[0]:
            outward = f"MATCH {_pattern(graph, 'a', source)}-[r:{table}]->(b:{target}) {ends}"
            found += graph.rows(outward, a=node[1])
        if target == node[0]:
            inward = f"MATCH (a:{source})-[r:{table}]->{_pattern(graph, 'b', target)} {_hint(source)} {ends}"
            found += graph.rows(inward, b=node[1])
        for a, b, edge in found:
            edges.setdefault(("edges", table, source, a, target, b), []).append(own_properties(edge))
    return edges


def edges_between(graph: Graph, table: str, source: Node, target: Node) -> list[Properties]:
    statement = f"{_between(graph, table, source, target)} {_hint(source[0])} RETURN r"
    found = graph.rows(statement, a=source[1], b=target[1])
    return [own_properties(edge) for [edge] in found]


def _literal(properties: Properties) -> tuple[str, Properties]:
    given = {name: value for name, value in properties.items() if value is not None}
    text = ", ".join(f"{name}: $p_{name}" for name in given)
    return f"{{{text}}}" if given else "", {f"p_{name}": value for name, value in given.items()}


def put_node(graph: Graph, node: Node, image: Properties | None) -> None:
    match = f"MATCH {_pattern(graph, 'a', node[0])}"
    now = node_image(graph, node)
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


def put_edges(graph: Graph, key: Key, edges: list[Properties]) -> None:
    """Where one of the two ends is missing, there are none."""
    _, table, source, a, target, b = key
    if (now := edges_between(graph, table, (source, a), (target, b))) == edges:
        return
    if now:
        graph.rows(f"{_between(graph, table, (source, a), (target, b))} DELETE r", a=a, b=b)
    ends = f"MATCH {_pattern(graph, 'a', source)}, {_pattern(graph, 'b', target)}"
    for edge in edges:
        text, values = _literal(edge)
        graph.rows(f"{ends} CREATE (a)-[:{table} {text}]->(b)", a=a, b=b, **values)


def restore_graph(graph: Graph, log: UndoLog) -> None:
    """Safe to repeat, from any point."""
    for (table, key), image in log.of_kind("node").items():
        put_node(graph, (table, key), image)
    for ends, edges in log.of_kind("edges").items():
        put_edges(graph, ("edges", *ends), edges)
