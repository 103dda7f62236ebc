"""Run one write through Hy-Memory, and find out what it really did."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any
from urllib.parse import urlencode

from ..activity import Activity, current, setting
from ..bank import Bank
from ..effects import keys_in
from ..errors import RequestError, StoreOutageError
from ..hy_memory.client import Reply, ask
from ..rows import BASIC_INFO, SCHEMA, Row, stated_at
from ..stores.undo_log import UndoLog
from ..stores.vector_store import OneOf
from ..substance import is_baseless
from . import edits, outcome
from .imports import BatchImport


class AttemptKind(StrEnum):
    ADD = "add"
    ADD_EXTRACTED = "add_extracted"
    UPDATE = "update"
    DELETE = "delete"
    DELETE_ALL = "delete_all"
    IMPORT = "import"


@dataclass(frozen=True)
class Write:
    attempt_id: str
    kind: AttemptKind
    body: dict[str, Any]
    memory_id: str
    query: dict[str, str]
    target: dict[str, str] | None
    made_at: datetime | None

    @classmethod
    def parse(cls, request: dict[str, Any]) -> "Write":
        try:
            kind, body, made_at = AttemptKind(request["kind"]), dict(request.get("body") or {}), None
            if kind in (AttemptKind.ADD, AttemptKind.ADD_EXTRACTED):
                # The reconciler is shown this time beside stored ones, which are local and have no offset.
                made_at = datetime.fromisoformat(body["memory_at"]).astimezone()
                body["memory_at"] = made_at.isoformat()
            memory_id = str(request["memory_id"]) if kind in (AttemptKind.UPDATE, AttemptKind.DELETE) else ""
            query = {key: value for key, value in dict(request.get("query") or {}).items() if value}
            return cls(
                str(request["attempt_id"]), kind, body, memory_id, query, request.get("target"), made_at
            )
        except KeyError as error:
            raise RequestError(400, f"the attempt has no {error}") from None
        except (TypeError, ValueError, OverflowError):
            raise RequestError(400, "the attempt's kind, body, query or memory_at is malformed") from None


def _find_target(bank: Bank, write: Write) -> Row | None:
    for row in bank.collection.get([bank.client.row_id(write.memory_id)]).values():
        return row
    if bank.graph and (node := bank.graph.memory(write.memory_id)) and node["layer"] == SCHEMA:
        return node
    if not write.target:
        return None
    namespace = {key: write.target[key] for key in ("user_id", "agent_id")}
    return outcome.best_match(bank.collection.find(namespace).values(), write.target["fingerprint"])


def _with_agents(bank: Bank, scope: dict[str, Any]) -> dict[str, Any]:
    """Given sessions and no agent, Hy-Memory would look under `default_agent` alone, and report success."""
    if scope.get("agent_ids") or not scope.get("session_ids"):
        return scope
    where = {"user_id": scope["user_id"], "session_id": OneOf(scope["session_ids"])}
    agents = {row["agent_id"] for row in bank.collection.find(where).values()}
    return scope | {"agent_ids": sorted(agents)}


def _send(bank: Bank, write: Write, target: Row | None) -> Reply:
    if write.kind is AttemptKind.DELETE_ALL:
        return ask("POST", "/api/v1/delete_all", _with_agents(bank, write.body))
    if write.kind not in (AttemptKind.UPDATE, AttemptKind.DELETE):
        return ask("POST", f"/api/v1/{write.kind}", write.body)
    if target is None:
        return 404, {"success": False, "error": "not_found", "memory_id": write.memory_id}
    if write.body.get("forget"):
        return edits.attempted(lambda: edits.forget(bank, target))
    if at := write.body.get("corrected_at"):
        content = write.body["content"]
        return edits.attempted(lambda: edits.correct(bank, target, content, datetime.fromisoformat(at)))
    path = f"/api/v1/memories/{target['node_id']}"
    if write.query and bank.adapter.edits_take_a_query:
        path += f"?{urlencode(write.query)}"
    return ask("PUT" if write.kind is AttemptKind.UPDATE else "DELETE", path, write.body)


def _overrules_newer(bank: Bank, activity: Activity, after: dict[str, Row]) -> bool:
    if activity.stated_at is None:
        return False
    overruled = outcome.replaced(activity.before, after)
    # 2.x blocks such a change and keeps both facts, so what was aimed at counts too.
    spared = [
        row_id for row_id in map(bank.client.row_id, activity.aimed_at) if row_id not in activity.before
    ]
    overruled += bank.collection.get(spared).values()
    for row_id, row in after.items():
        if row.get("layer") == BASIC_INFO and activity.before[row_id] is None:
            where = {"user_id": row["user_id"], "layer": BASIC_INFO}
            overruled += outcome.contradicted(row, bank.collection.find(where).values())
    return any(stated_at(row) > activity.stated_at for row in overruled)


def perform(bank: Bank, write: Write, log: UndoLog) -> dict[str, Any]:
    try:
        bank.client.store.require_ready()
    except StoreOutageError as error:
        return {"status": 503, "reply": {}, "changed": False, "outage": str(error)}
    activity = Activity(
        write.attempt_id,
        log=None if write.kind is AttemptKind.DELETE_ALL else log,  # it is repeated, not undone
        stated_at=int(write.made_at.timestamp()) if write.made_at else None,
    )
    target = _find_target(bank, write) if write.memory_id else None
    unlogged = bank.graph.schema_ids(write.body.get("user_id")) if bank.graph and not activity.log else []
    with setting(current, activity):
        imported = BatchImport(bank, write.body, activity).run() if write.kind is AttemptKind.IMPORT else None
        status, reply = imported.reply if imported else _send(bank, write, target)
    activity.settle()
    after = bank.collection.get(list(activity.before))
    if write.kind in (AttemptKind.DELETE, AttemptKind.DELETE_ALL):
        bank.tags.forget()
    bank.tags.note(after.values())
    faults = activity.sentences() if status == 200 or status >= 500 else []
    if write.kind is AttemptKind.ADD and reply.get("success") and not reply.get("memory_id") and not faults:
        faults.append("Hy-Memory did not store the conversation")
    raw = bank.client.mode == "lite" or write.kind in (AttemptKind.UPDATE, AttemptKind.DELETE)
    changed = outcome.changed(activity.before, after, raw) or bool(reply.get("graph_deleted_count"))
    if target and target["layer"] == SCHEMA and bank.graph:
        changed = changed or bank.graph.memory(target["node_id"]) != target
    return {
        "status": status,
        "reply": reply,
        "made": outcome.made(activity.before, after, raw),
        "changed": changed,
        "touched": [
            *activity.before,
            *unlogged,
            *(key for table, key in log.of_kind("node") if table == "Memory"),
            *(key for table, _, key, *_ in log.of_kind("edges") if table == "DERIVED_FROM"),
        ],
        "keys": keys_in(bank, log),
        "target": target and outcome.identity(target),
        "faults": faults,
        "baseless": write.kind is AttemptKind.ADD and is_baseless(bank.collection, activity.before, after),
        "overrules_newer": _overrules_newer(bank, activity, after),
        **({"outage": activity.outage} if activity.outage else {}),
        **({"placed": imported.placed, "put_off": imported.put_off} if imported else {}),
    }
