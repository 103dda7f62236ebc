"""Schemas in the graph, and the facts that they rest on."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ..rows import SCHEMA, Row
from .kuzu_graph import Graph
from .kuzu_images import put_node

_EVIDENCE = "MATCH (m:Memory)-[:DERIVED_FROM]->(v:VdbRef) WHERE {} IN $ids RETURN m.node_id, v.node_id"


def schema_rows(graph: Graph, ids: Sequence[str]) -> dict[str, Row]:
    names = ("node_id", "user_id", "agent_id", "content", "layer", "status")
    returned = ", ".join(f"m.{name}" for name in (*names, "created_at"))
    found = graph.rows(
        f"MATCH (m:Memory) WHERE m.layer = $layer AND m.node_id IN $ids RETURN {returned}",
        layer=SCHEMA,
        ids=list(ids),
    )
    evidence = evidence_of(graph, [values[0] for values in found])
    return {
        values[0]: dict(zip(names, values, strict=True))
        | {"gmt_created": int(created.timestamp()) if created else 0, "evidence": evidence[values[0]]}
        for *values, created in found
    }


def evidence_of(graph: Graph, schemas: Collection[str]) -> dict[str, list[str]]:
    """The ids of each one's facts, which may be gone."""
    evidence = defaultdict(list)
    for schema, fact in sorted(
        graph.rows(_EVIDENCE.format("m.node_id"), ids=list(schemas)) if schemas else ()
    ):
        evidence[schema].append(fact)
    return evidence


def resting_on(graph: Graph, facts: Collection[str]) -> set[str]:
    return {schema for schema, _ in graph.rows(_EVIDENCE.format("v.node_id"), ids=list(facts))}


def remove_memories(graph: Graph, ids: Collection[str]) -> None:
    """A fact or a schema, and its part as evidence."""
    for memory_id in ids:
        for table in ("Memory", "VdbRef"):
            put_node(graph, (table, memory_id), None)
