"""The owner's edits, which Hy-Memory has no way to make: correcting a memory, and forgetting one."""

import json
import uuid
from collections.abc import Callable
from datetime import datetime

from ..activity import FaultSource, note_fault
from ..bank import Bank
from ..conversations import conversations_of
from ..errors import FaultError
from ..hy_memory.client import Reply
from ..hy_memory.names import Name
from ..logs import describe
from ..rows import (
    BASIC_INFO,
    RAW,
    SCHEMA,
    Row,
    as_link,
    custom_of,
    fields_of,
    linked,
    links_in_chain,
    stated_at,
)
from ..stores import kuzu_schemas
from ..stores.vector_store import OneOf, Record, embedded

_REASON = "it was corrected by hand"


def attempted(edit: Callable[[], dict[str, object]]) -> Reply:
    try:
        return 200, {"success": True, **edit()}
    except Exception as error:  # noqa: BLE001 - the node undoes an attempt that has a fault
        why = str(error) if isinstance(error, FaultError) else describe(error)
        note_fault(FaultSource.SDK, f"the edit failed ({why})")
        return 500, {"success": False}


def correct(bank: Bank, target: Row, content: str, made_at: datetime) -> dict[str, object]:
    """If the target was replaced while the correction waited, its successor is corrected."""
    old, client, now = _walk(bank, target, "superseded_by")[-1], bank.client, datetime.now().astimezone()
    node = Name.MEMORY_NODE.find()(
        node_id=str(uuid.uuid4()),
        **{key: old[key] for key in ("user_id", "agent_id", "session_id")},
        layer=Name.MEMORY_LAYER.find()(old["layer"]),
        content=content,
        tags=json.loads(old.get("tags") or "[]"),
        custom={"supersede_reason": _REASON},
        owner=old.get("owner") or None,
        memory_at=made_at.astimezone().replace(tzinfo=None),
        gmt_created=now.replace(tzinfo=None),
        status=Name.MEMORY_STATUS.find().ACTIVE,
        is_latest=True,
        supersedes=[old["node_id"]],
    )
    row_id, [vector] = client.row_id(node.node_id), client.embed([content])
    row = client.row_of(node) | {"valid_until": old.get("valid_until", "")}
    bank.collection.put({row_id: Record(row, vector, content)})
    replaced = {"status": "superseded", "is_latest": False, "superseded_by": json.dumps([node.node_id])}
    bank.collection.update({client.row_id(old["node_id"]): replaced})
    if bank.graph and bank.adapter.has_fact_nodes:
        if bank.graph.memory(old["node_id"]):
            bank.graph.set_status(old["node_id"], "superseded")
        bank.adapter.add_fact_nodes(client, [row_id])
    return {"memory_id": node.node_id}


def forget(bank: Bank, target: Row) -> dict[str, object]:
    """With its older versions, the conversations that told them, and each schema that rested on them alone."""
    if target["layer"] == SCHEMA:
        assert bank.graph
        kuzu_schemas.remove_memories(bank.graph, [target["node_id"]])
        return {"forgotten": [target["node_id"]]}
    if target["layer"] == BASIC_INFO:
        told, gone = _forget_fields(bank, target)
    else:
        told = gone = _walk(bank, target, "supersedes")
    ids, row_id = [row["node_id"] for row in gone], bank.client.row_id
    for successor in _rows(bank, [i for row in gone for i in linked(row, "superseded_by") if i not in ids]):
        kept = [i for i in linked(successor, "supersedes") if i not in ids]
        custom = {k: v for k, v in custom_of(successor).items() if kept or k != "supersede_reason"}
        change = {"supersedes": as_link(kept), "custom": json.dumps(custom, ensure_ascii=False)}
        bank.collection.update({row_id(successor["node_id"]): change})
    bank.collection.delete(list({*map(row_id, ids), *_conversations(bank, told)}))
    return {"forgotten": ids + _forget_in_graph(bank, ids)}


def _forget_in_graph(bank: Bank, ids: list[str]) -> list[str]:
    """Returns the schemas that went."""
    if not bank.graph:
        return []
    evidence = kuzu_schemas.evidence_of(bank.graph, kuzu_schemas.resting_on(bank.graph, ids))
    baseless = [schema for schema, facts in evidence.items() if not _rows(bank, facts)]
    kuzu_schemas.remove_memories(bank.graph, [*ids, *baseless])
    return baseless


def _conversations(bank: Bank, memories: list[Row]) -> set[str]:
    """Also those that said a fact again, word for word, and so made no memory of their own."""
    found = {key for memory in memories for key in conversations_of(bank, memory)}
    if sentences := [row["content"].casefold() for row in memories if row["layer"] != RAW]:
        ids = bank.collection.ids({"user_id": memories[0]["user_id"], "layer": RAW, "status": "shadow"})
        found |= {
            key
            for page in bank.collection.pages(ids)
            for key, row in page.items()
            if memories[0]["agent_id"] in ("", row["agent_id"])
            if any(sentence in row["content"].casefold() for sentence in sentences)
        }
    return found


def _forget_fields(bank: Bank, target: Row) -> tuple[list[Row], list[Row]]:
    """Basic info is one chain for all of its fields, so the older rows lose only the target's.

    Returns the rows that held one of those, and the ones that hold nothing else.
    """
    fields, older = fields_of(target).keys(), _walk(bank, target, "supersedes")
    told = [row for row in older if row is target or fields & fields_of(row).keys()]
    gone = [row for row in told if fields_of(row).keys() <= fields]
    for row in (row for row in told if row not in gone):
        kept = {key: value for key, value in fields_of(row).items() if key not in fields}
        text = " ".join(f"The user's {key} is {value}." for key, value in kept.items())
        custom = json.dumps(custom_of(row) | {"basic_info_kv": kept}, ensure_ascii=False)
        changed = row | {"content": text, "search_text": text.casefold(), "custom": custom}
        bank.collection.put(embedded({bank.client.row_id(row["node_id"]): changed}, bank.client.embed))
    where = {key: target[key] for key in ("user_id", "agent_id", "layer")}
    chain = bank.collection.find(where | {"status": OneOf(["active", "superseded"])})
    left = sorted(
        (key for key, row in chain.items() if row["node_id"] not in {each["node_id"] for each in gone}),
        key=lambda key: (chain[key]["status"] == "active", stated_at(chain[key])),
    )
    ids = [chain[key]["node_id"] for key in left]
    bank.collection.update(
        {
            key: {
                **links_in_chain(ids, n),
                "status": "active" if key == left[-1] else "superseded",
                "is_latest": key == left[-1],
            }
            for n, key in enumerate(left)
        }
    )
    return told, gone


def _walk(bank: Bank, start: Row, link: str) -> list[Row]:
    """The row, and then all that its links lead to."""
    rows = [start]
    for row in rows:
        seen = {each["node_id"] for each in rows}
        rows += _rows(bank, [memory_id for memory_id in linked(row, link) if memory_id not in seen])
    return rows


def _rows(bank: Bank, memory_ids: list[str]) -> list[Row]:
    return list(bank.collection.get(list(dict.fromkeys(map(bank.client.row_id, memory_ids)))).values())
