"""The graph's part in effects. In an image, a vector is only `true`: it is embedded again from the node's text."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ..rows import Embed
from .cypher import Node
from .kuzu_graph import Graph
from .kuzu_images import Properties, all_edges, edges_between, node_image, own_properties, put_edges, put_node
from .undo_log import Key

VECTORS = ("embedding", "beh_embedding")
_NODES_AT_ONCE = 500


def memory_text(column: str, content: str, custom_json: str | None) -> str:
    """What Hy-Memory embeds for one of a memory's vectors."""
    key = "retrieval_text" if column == "embedding" else "beh_abstraction"
    return str(json.loads(custom_json or "{}").get(key) or content)


def texts_of(image: Properties) -> dict[str, str]:
    """For each vector that the node has."""
    return {
        column: image["name"]
        if "name" in image
        else memory_text(column, image["content"], image["custom_json"])
        for column in VECTORS
        if image.get(column)
    }


def image_of(graph: Graph, key: Key) -> Any:
    if key[0] == "edges":
        return edges_between(graph, key[1], (key[2], key[3]), (key[4], key[5]))
    image = node_image(graph, (key[1], key[2]))
    return image and image | {column: True for column in VECTORS if image.get(column)}


def fingerprints(graph: Graph, user_id: str) -> dict[Key, int]:
    """Of all that a user's digest may change. A digest keeps no undo log, so its changes are found by comparing."""

    def matching(pattern: str, table: str, returned: str) -> Iterator[Any]:
        if "user_id" not in graph.columns(table):
            return graph.each_row(f"MATCH {pattern} RETURN {returned}")
        return graph.each_row(f"MATCH {pattern} WHERE a.user_id = $user RETURN {returned}", user=user_id)

    found: dict[Key, int] = {}
    for table, key in graph.keys.items():
        columns = (
            f"a.`{name}`{' IS NULL' * (name in VECTORS)}" for name in graph.columns(table) if name != key
        )
        for name, *values in matching(f"(a:{table})", table, ", ".join([f"a.{key}", *columns])):
            found["node", table, name] = hash(repr(values))
    for table, source, target in graph.edge_tables:
        ends = f"a.{graph.keys[source]}, b.{graph.keys[target]}, r"
        for a, b, edge in matching(f"(a:{source})-[r:{table}]->(b:{target})", source, ends):
            between = ("edges", table, source, sys.intern(a), target, sys.intern(b))
            found[between] = found.get(between, 0) + hash(repr(own_properties(edge)))
    return found


def apply_to_graph(graph: Graph, images: Mapping[Key, Any], embed: Embed) -> None:
    """What is new is made many at a time, since a statement costs Kuzu milliseconds, however little it does."""
    nodes = [((key[1], key[2]), image) for key, image in images.items() if key[0] == "node"]
    made: set[Node] = set()
    for start in range(0, len(nodes), _NODES_AT_ONCE):
        made |= _put_nodes(graph, dict(nodes[start : start + _NODES_AT_ONCE]), embed)
    new: dict[Key, list[Properties]] = defaultdict(list)
    for key, edges in images.items():
        if key[0] != "edges":
            continue
        _, table, source, a, target, b = key
        if made.isdisjoint({(source, a), (target, b)}):
            put_edges(graph, key, edges)
        else:
            new[table, source, target] += [{**edge, "from_": a, "to_": b} for edge in edges]
    for (table, source, target), edges in new.items():
        ends = f"(a:{source} {{{graph.keys[source]}: e.from_}}), (b:{target} {{{graph.keys[target]}: e.to_}})"
        _create(graph, f"MATCH {ends} CREATE (a)-[:{table} ", "]->(b)", edges)


def _put_nodes(graph: Graph, images: Mapping[Node, Properties | None], embed: Embed) -> set[Node]:
    """Returns those that were not there."""
    texts = list(dict.fromkeys(text for image in images.values() for text in texts_of(image or {}).values()))
    vectors = dict(zip(texts, embed(texts), strict=True))
    there: set[Node] = set()
    for table in {table for table, _ in images}:
        key, wanted = graph.keys[table], [name for other, name in images if other == table]
        found = graph.rows(f"MATCH (a:{table}) WHERE a.{key} IN $wanted RETURN a.{key}", wanted=wanted)
        there |= {(table, name) for [name] in found}
    new: dict[str, list[Properties]] = defaultdict(list)
    for node, image in images.items():
        own = {column: vectors[text] for column, text in texts_of(image or {}).items()}
        if node in there:
            _change(graph, node, image, own)
        elif image:
            new[node[0]].append(image | own)
    for table, rows in new.items():
        _create(graph, f"CREATE (:{table} ", ")", rows)
    return {node for node, image in images.items() if image} - there


def _create(graph: Graph, before: str, after: str, things: list[Properties]) -> None:
    """Their properties go between the two halves of the statement. Kuzu cannot tell the type of a null."""
    alike: dict[tuple[str, ...], list[Properties]] = defaultdict(list)
    for thing in things:
        given = {name: value for name, value in thing.items() if value is not None}
        alike[tuple(given)].append(given)
    for names, rows in alike.items():
        properties = ", ".join(f"`{name}`: e.`{name}`" for name in names if name not in ("from_", "to_"))
        graph.rows(f"UNWIND $things AS e {before}{{{properties}}}{after}", things=rows)


def _change(graph: Graph, node: Node, image: Properties | None, vectors: Properties) -> None:
    old = node_image(graph, node)
    if image is None or old is None or texts_of(old) == texts_of(image):
        put_node(graph, node, image and image | {column: (old or vectors)[column] for column in vectors})
        return
    edges = all_edges(graph, node)  # Kuzu cannot change a vector that is in an index
    put_node(graph, node, None)
    put_node(graph, node, image | vectors)
    for key, between in edges.items():
        put_edges(graph, key, between)
