"""What the node's catalog is told of the bank: its current memories, by the stores' own ids."""

from collections.abc import Sequence
from typing import Any

from .bank import Bank
from .rows import Row, is_memory, stated_at


def all_ids(bank: Bank) -> list[str]:
    return bank.collection.ids() + (bank.graph.schema_ids() if bank.graph else [])


def current_memories(bank: Bank, ids: Sequence[str]) -> list[dict[str, Any]]:
    """Those of `ids` that a search could return."""
    rows = bank.collection.get(list(dict.fromkeys(ids)))  # a fact's row and its node may share an id
    if bank.graph and (others := [key for key in ids if key not in rows]):
        rows |= bank.graph.schema_rows(others)
    raw = bank.client.mode == "lite"
    return [
        _memory(key, row) for key, row in rows.items() if is_memory(row, raw) and row["status"] == "active"
    ]


def _memory(key: str, row: Row) -> dict[str, Any]:
    return {
        "key": key,
        "memory_id": row["node_id"],
        **{name: row.get(name) or "" for name in ("user_id", "agent_id", "session_id", "layer", "content")},
        "memory_at": stated_at(row) or None,
        "valid_until": row.get("valid_until") or None,
    }
