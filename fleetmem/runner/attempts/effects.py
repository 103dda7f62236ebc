"""What an attempt did to the bank, from its rows before and after."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any

Row = dict[str, Any]  # a row's Chroma metadata, which holds its content too

RAW = "l1_raw"
BASIC_INFO = "l0_basic_info"
SCHEMA = "l6_schema"
INTENTION = "l7_intention"
STATED_AT = "fleetmem_stated_at"  # the time of the write that last rewrote a row in place


def is_memory(row: Row | None, raw: bool = False) -> bool:
    """`raw` counts raw text too: it is all that lite mode stores, and it can be edited in any mode."""
    return row is not None and "layer" in row and (raw or row["layer"] != RAW)


def identity(row: Row) -> dict[str, str]:
    """What a memory is still known by after a replay has given it another id."""
    # A fact may repeat its raw text word for word, and an edit of the one must not find the other.
    text = row["content"] if is_memory(row) else f"{RAW}:{row['content']}"
    fingerprint = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    return {"user_id": row["user_id"], "agent_id": row["agent_id"], "fingerprint": fingerprint}


def made(
    before: Mapping[str, Row | None], after: Mapping[str, Row], raw: bool = False
) -> list[dict[str, str]]:
    return [
        {"memory_id": row["node_id"], **identity(row)}
        for row_id, old in before.items()
        if is_memory(after.get(row_id), raw)
        and (row := after[row_id])["content"] != (old or {}).get("content")
    ]


def changed(before: Mapping[str, Row | None], after: Mapping[str, Row], raw: bool = False) -> bool:
    pairs = ((old, after.get(row_id)) for row_id, old in before.items())
    return any(old != new and (is_memory(old, raw) or is_memory(new, raw)) for old, new in pairs)


def best_match(rows: Iterable[Row], fingerprint: str) -> Row | None:
    matching = [
        row for row in rows if is_memory(row, raw=True) and identity(row)["fingerprint"] == fingerprint
    ]
    return max(matching, key=lambda row: (row["status"] == "active", stated_at(row)), default=None)


def stated_at(row: Row) -> int:
    # Chroma has no null, so Hy-Memory stores a missing time as "".
    return int(max(row.get("memory_at") or row.get("gmt_created") or 0, row.get(STATED_AT) or 0))


def replaced(before: Mapping[str, Row | None], after: Mapping[str, Row]) -> list[Row]:
    """The facts that were superseded, rewritten or removed, as they were."""
    return [
        old
        for row_id, old in before.items()
        if old and is_memory(old) and old["layer"] != BASIC_INFO
        if any(old[key] != after.get(row_id, {}).get(key) for key in ("content", "status"))
    ]


def _fields(row: Row) -> dict[str, Any]:
    return dict(json.loads(row.get("custom") or "{}").get("basic_info_kv") or {})


def contradicted(new: Row, earlier: Iterable[Row]) -> list[Row]:
    """The basic info that a new row overrides. Each row holds only the fields that it changed."""
    return [
        row
        for row in earlier
        if new["agent_id"] in ("", row["agent_id"])  # 2.x keeps it for the user, under no agent
        if any(str(_fields(row).get(key, value)) != str(value) for key, value in _fields(new).items())
    ]
