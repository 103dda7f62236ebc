"""A schema with its topics, its evidence and its links, as it goes from one graph to another."""

from typing import Any

from ..rows import SCHEMA, Embed
from .cypher import Node
from .kuzu_effects import VECTORS, image_of, texts_of
from .kuzu_graph import Graph
from .kuzu_images import Properties, all_edges, node_image, put_edges, put_node
from .kuzu_repair import topic_id


def schemas_of(graph: Graph, user_id: str, agent_id: str) -> list[str]:
    query = "MATCH (m:Memory) WHERE m.layer = $layer AND m.user_id = $user AND m.agent_id = $agent RETURN m.node_id"
    return sorted(key for [key] in graph.rows(query, layer=SCHEMA, user=user_id, agent=agent_id))


def pack_schema(graph: Graph, schema_id: str) -> dict[str, Any]:
    """The other memories that it is linked to travel by themselves."""
    edges = all_edges(graph, ("Memory", schema_id))
    ends = dict.fromkeys(end for key in edges for end in (key[2:4], key[4:6]) if end[0] != "Memory")
    return {
        "schema": image_of(graph, ("node", "Memory", schema_id)),
        "nodes": [[*end, image_of(graph, ("node", *end))] for end in ends],
        "edges": list(edges.items()),
    }


def unpack_schema(graph: Graph, packed: dict[str, Any], user_id: str, agent_id: str, embed: Embed) -> None:
    """What this graph has no table or column for is left out. A link is made when its second end arrives."""
    schema = packed["schema"]
    old, new = f"{schema['user_id']}::{schema['agent_id']}", f"{user_id}::{agent_id}"
    put_node(graph, ("Memory", schema["node_id"]), None)  # Kuzu cannot change a vector that is in an index
    names: dict[Node, str] = {}
    nodes: list[Any] = [["Memory", schema["node_id"], schema], *packed["nodes"]]
    for table, name, image in nodes:
        if table not in graph.keys:
            continue
        image = image | {"user_id": user_id, "agent_id": agent_id}
        if image.get("isolation_key"):
            image["isolation_key"] = new + image["isolation_key"].removeprefix(old)
        if table == "Topic" and old != new:
            image["topic_id"] = topic_id(image["isolation_key"], image["name"])
        key = graph.keys[table]
        names[table, name] = image[key]
        if node_image(graph, (table, image[key])) is None:
            fitted = {key: image[key]} | _fitted(graph, table, image)
            texts = texts_of(fitted)
            vectors = dict.fromkeys(fitted.keys() & VECTORS) | dict(
                zip(texts, embed(list(texts.values())), strict=True)
            )
            put_node(graph, (table, image[key]), fitted | vectors)
    for (_, table, source, a, target, b), edges in packed["edges"]:
        if (table, source, target) in graph.edge_tables:
            ends = (source, names.get((source, a), a), target, names.get((target, b), b))
            put_edges(graph, ("edges", table, *ends), [_fitted(graph, table, edge) for edge in edges])


def _fitted(graph: Graph, table: str, image: Properties) -> Properties:
    columns = graph.columns(table)
    return {name: value for name, value in image.items() if name in columns}
