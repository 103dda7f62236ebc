"""What a Cypher statement of Hy-Memory's would change, read from its text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

Node = tuple[str, str]  # table and primary key

_CHANGES = re.compile(r"\b(CREATE|MERGE|SET|DELETE)\s")
_KEYED_NODE = re.compile(r"\(\w*:(\w+)\s*\{\s*(\w+)\s*:\s*\$(\w+)")
_NEW_EDGE = re.compile(r"\b(?:CREATE|MERGE)\s*\(\w+\)-\[\w*:(\w+)")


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
    if not named or any(keys.get(table) != column for table, column, _ in named):
        return None
    nodes = tuple((table, parameters[parameter]) for table, _, parameter in named)
    edge = _NEW_EDGE.search(statement)
    if len(nodes) != (2 if edge else 1):
        return None
    return Reach(nodes, edge[1] if edge else None, deletes="DELETE" in _CHANGES.findall(statement))
