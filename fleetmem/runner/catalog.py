"""What the node's catalog is told of the bank: its current and replaced memories, by the stores' own ids."""

import json
from collections.abc import Sequence
from typing import Any

from .bank import Bank
from .rows import STATED_AT, Row, custom_of, is_memory, linked, stated_at
from .stores.kuzu_schemas import schema_rows


def all_ids(bank: Bank) -> list[str]:
    return bank.collection.ids() + (bank.graph.schema_ids() if bank.graph else [])


def memories_among(bank: Bank, ids: Sequence[str]) -> list[dict[str, Any]]:
    """Those of `ids` that a search could return, by themselves or in a history."""
    rows = bank.collection.get(list(dict.fromkeys(ids)))  # a fact's row and its node may share an id
    if bank.graph and (others := [key for key in ids if key not in rows]):
        rows |= schema_rows(bank.graph, others)
    raw = bank.client.mode == "lite"
    return [
        _memory(key, row)
        for key, row in rows.items()
        if is_memory(row, raw) and row["status"] in ("active", "superseded")
    ]


def _memory(key: str, row: Row) -> dict[str, Any]:
    return {
        "key": key,
        "memory_id": row["node_id"],
        **{name: row.get(name) or "" for name in ("user_id", "agent_id", "session_id", "layer", "content")},
        "memory_at": stated_at(row),
        "valid_until": row.get("valid_until") or None,
        "current": row["status"] == "active",
        "learned_at": max(row.get("gmt_created") or 0, row.get(STATED_AT) or 0),
        "rewritten": bool(row.get(STATED_AT)),
        "reason": str(custom_of(row).get("supersede_reason") or ""),
        "replaces": json.dumps(linked(row, "supersedes")),
        "replaced_by": json.dumps(linked(row, "superseded_by")),
        "evidence": json.dumps(row.get("evidence", [])),
    }
