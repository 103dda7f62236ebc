"""The conversations that reached the journal, whatever became of them there."""

import json
import sqlite3

from fleetmem.host.hermes.conversations import fingerprint
from fleetmem.node.journal.database import Database
from fleetmem.node.journal.recovery import COMPLETE_SINCE
from fleetmem.node.journal.replay import RECORDS_KEPT
from fleetmem.protocol.requests import Arrival, Arrivals, GetArrivals

_ADDS = """
SELECT session_id, received_at, idempotency_key, body FROM writes LEFT JOIN texts ON write_id = id
WHERE kind = 'add' AND user_id = ? AND agent_id = ? AND received_at >= ? ORDER BY received_at
"""
_LAST_ERASURE = """
SELECT max(received_at) FROM writes
WHERE kind = 'delete_all' AND state != 'dropped' AND user_id = ?1 AND coalesce(agent_id, ?2) = ?2
"""


def arrivals(database: Database, asked: GetArrivals, now: float) -> Arrivals:
    return Arrivals(
        arrivals=tuple(map(_arrival, database.rows(_ADDS, asked.user_id, asked.agent_id, asked.since))),
        complete_since=max(now - RECORDS_KEPT, float(database.note(COMPLETE_SINCE) or 0)),
        erased_at=database.value(_LAST_ERASURE, asked.user_id, asked.agent_id) or 0.0,
    )


def _arrival(row: sqlite3.Row) -> Arrival:
    fingerprints = None
    if row["body"] is not None:
        data = json.loads(row["body"]).get("data")
        said = [m.get("content") for m in data if m.get("role") == "user"] if isinstance(data, list) else []
        fingerprints = tuple(fingerprint(text) for text in said if isinstance(text, str))
    return Arrival(
        session=row["session_id"],
        received_at=row["received_at"],
        key=json.loads(row["idempotency_key"])[-1] if row["idempotency_key"] else None,
        fingerprints=fingerprints,
    )
