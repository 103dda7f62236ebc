"""What an attempt did to the bank, from its rows before and after."""

import hashlib
from collections.abc import Iterable, Mapping

from ..rows import BASIC_INFO, RAW, Row, fields_of, is_memory, stated_at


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


def replaced(before: Mapping[str, Row | None], after: Mapping[str, Row]) -> list[Row]:
    """The facts that were superseded, rewritten or removed, as they were."""
    return [
        old
        for row_id, old in before.items()
        if old and is_memory(old) and old["layer"] != BASIC_INFO
        if any(old[key] != after.get(row_id, {}).get(key) for key in ("content", "status"))
    ]


def contradicted(new: Row, earlier: Iterable[Row]) -> list[Row]:
    """The basic info that a new row overrides. Each row holds only the fields that it changed."""
    return [
        row
        for row in earlier
        if new["agent_id"] in ("", row["agent_id"])  # 2.x keeps it for the user, under no agent
        if any(str(fields_of(row).get(key, value)) != str(value) for key, value in fields_of(new).items())
    ]
