"""Hy-Memory's `list` over a bank of any size. By itself it loads all that it sorts, and stops at 10,000 rows."""

from typing import Any

from .activity import setting
from .hy_memory.client import Reply, ask
from .rows import BASIC_INFO
from .stores.vector_store import OneOf, VectorCollection, among

LIST = "/api/v1/list"
_AT_ONCE = 4000


def list_memories(collection: VectorCollection, body: dict[str, Any]) -> Reply:
    """It is asked about one part of the rows after another, and the answers are merged."""
    named = body.get("user_ids") or [body.get("user_id")]
    users = OneOf([user for user in named if isinstance(user, str)] if isinstance(named, list) else [])
    ids = collection.ids({"user_id": users}) if users.values else []
    if len(ids) <= _AT_ONCE:
        return ask("POST", LIST, body)
    with setting(among, []):
        status, reply = ask("POST", LIST, body)  # all but the rows
    if status != 200 or "vdb" not in reply:
        return status, reply
    page, found = reply["vdb"], list[dict[str, Any]]()
    start, end = page["offset"], page["offset"] + page["limit"]
    kept = end if 0 <= start <= end else len(ids)
    basic_info = set(collection.ids({"user_id": users, "layer": BASIC_INFO}))
    ids.sort(key=lambda row_id: row_id not in basic_info)  # 2.x folds these into one, so they stay together
    for first in range(0, len(ids), _AT_ONCE):
        with setting(among, ids[first : first + _AT_ONCE]):
            status, part = ask("POST", LIST, body | {"offset": 0, "limit": kept})
        if status != 200:
            return status, part
        page["total"] += part["vdb"]["total"]
        found += part["vdb"]["memories"]
        found.sort(key=_date, reverse=str(body.get("order")).lower() != "asc")
        del found[kept:]
    page["memories"] = found[start:end]
    return 200, reply


def _date(memory: dict[str, Any]) -> int:
    return int(memory["memory_at"] or memory["gmt_created"] or 0)
