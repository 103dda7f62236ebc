"""Hy-Memory's Cypher statements: what each would change, and safe forms of those that Kuzu gets wrong."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

Node = tuple[str, str]  # table and primary key
EdgeTable = tuple[str, str, str]  # its name, and the tables that its edges go from and to

_DETACH = re.compile(r"(.*)\bDETACH DELETE (\w+)[\s;]*", re.DOTALL)
_NEAREST = re.compile(r"CALL QUERY_VECTOR_INDEX\('Memory', '\w+', \$vec, (\d+)\) (RETURN [^;]*);?")
_CHANGES = re.compile(r"\b(CREATE|MERGE|SET|DELETE)\s")
_KEYED_NODE = re.compile(r"\((\w*):(\w+)\s*\{\s*(\w+)\s*:\s*\$(\w+)")
_NEW_EDGE = re.compile(r"\b(?:CREATE|MERGE)\s*\((\w+)\)-\[\w*:(\w+)")


@dataclass(frozen=True)
class Reach:
    nodes: tuple[Node, ...]  # for an edge, from and to
    edge_table: str | None  # set when it makes or changes only the edges between two nodes
    deletes: bool


def changes_anything(statement: str) -> bool:
    return bool(_CHANGES.search(statement))


def reach_of(statement: str, parameters: Mapping[str, Any], keys: Mapping[str, str]) -> Reach | None:
    """None when the statement does not name what it changes by primary key."""
    named = _KEYED_NODE.findall(statement)
    if not named or any(keys.get(table) != column for _, table, column, _ in named):
        return None
    if edge := _NEW_EDGE.search(statement):
        named.sort(key=lambda node: node[0] != edge[1])  # its source first
    nodes = tuple((table, parameters[parameter]) for _, table, _, parameter in named)
    if len(nodes) != (2 if edge else 1):
        return None
    return Reach(nodes, edge[2] if edge else None, deletes="DELETE" in _CHANGES.findall(statement))


def without_detach(statement: str, edge_tables: Iterable[EdgeTable]) -> list[str]:
    """The same deletion, edges first.

    Kuzu 0.11 replays DETACH DELETE wrongly after a kill: it leaves edges dangling, and drops other nodes'.
    """
    if not (found := _DETACH.fullmatch(statement)):
        return [statement]
    match, node = found.groups()
    table = re.findall(rf"\({node}:(\w+)", match)[0]
    steps = []
    for name, source, target in edge_tables:
        if source == table:
            steps.append(f"{match}WITH {node} MATCH ({node})-[edge:{name}]->() DELETE edge")
        if target == table:
            steps.append(f"{match}WITH {node} MATCH ({node})<-[edge:{name}]-() DELETE edge")
    return [*steps, f"{match}DELETE {node}"]


def without_index(statement: str) -> str:
    """1.x's search for schemas as a scan, as in 2.x. After a deletion, Kuzu's index misses later schemas."""
    if not (found := _NEAREST.fullmatch(statement)):
        return statement
    return (
        "MATCH (node:Memory) WHERE node.embedding IS NOT NULL "
        "WITH node, 1 - array_cosine_similarity(node.embedding, $vec) AS distance "
        f"{found[2]} ORDER BY distance LIMIT {found[1]}"
    )


def parameters_in(statement: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Kuzu rejects spare parameters, and 2.x passes some whenever it rewrites a fact's node."""
    named = set(re.findall(r"\$(\w+)", statement))
    return {name: value for name, value in parameters.items() if name in named}
