"""What a bank holds: rows, which are memories or raw conversations, their vectors, and schemas."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Row = dict[str, Any]  # the fields that Hy-Memory stores beside a vector, its content among them
Vector = list[float]
Embed = Callable[[Sequence[str]], list[Vector]]

RAW = "l1_raw"
BASIC_INFO = "l0_basic_info"
FACT = "l2_fact"
SCHEMA = "l6_schema"
INTENTION = "l7_intention"
STATED_AT = "fleetmem_stated_at"  # the time of the write that last rewrote a row in place


@dataclass(frozen=True)
class Schema:
    content: str
    status: str
    has_vector: bool
    edges: int  # its evidence and its links to other schemas


def is_memory(row: Row | None, raw: bool = False) -> bool:
    """`raw` counts raw text too: it is all that lite mode stores, and it can be edited in any mode."""
    return row is not None and "layer" in row and (raw or row["layer"] != RAW)


def stated_at(row: Row) -> int:
    # Chroma has no null, so Hy-Memory stores a missing time as "".
    return int(max(row.get("memory_at") or row.get("gmt_created") or 0, row.get(STATED_AT) or 0))


def cosine(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b) or 1)


def linked(row: Row, link: str) -> list[str]:
    """The memory ids under `supersedes` or `superseded_by`."""
    return list(json.loads(row.get(link) or "[]"))


def as_link(ids: list[str]) -> str:
    return json.dumps(ids) if ids else ""


def links_in_chain(ids: list[str], position: int) -> Row:
    """The fields that tie one memory to its neighbours in a chain, which begins with the oldest."""
    older, newer = ids[:position][-1:], ids[position + 1 : position + 2]
    return {"supersedes": as_link(older), "superseded_by": as_link(newer)}


def custom_of(row: Row) -> dict[str, Any]:
    return dict(json.loads(row.get("custom") or "{}"))


def fields_of(row: Row) -> dict[str, Any]:
    """Of basic info. Each row holds only the fields that it changed."""
    return dict(custom_of(row).get("basic_info_kv") or {})


def filed_under(row: Row, user_id: str, agent_id: str) -> Row:
    """The fields that put it in another namespace."""
    key = f"{user_id}::{agent_id}::{row.get('session_id') or 'default_session'}"
    return {"user_id": user_id, "agent_id": agent_id, "isolation_key": key}
