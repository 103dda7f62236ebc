"""What the operator and the trials do with the journal: list it, and retry or drop writes."""

import json
import sqlite3
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from fleetmem.errors import FleetmemError
from fleetmem.node.journal.database import Database
from fleetmem.node.journal.entries import BY_OPERATOR, UNDECLARED, Entry, fingerprints_of
from fleetmem.node.journal.provenance import said_in
from fleetmem.node.journal.queue import WAITING
from fleetmem.node.journal.recovery import COMPLETE_SINCE
from fleetmem.node.journal.replay import RECORDS_KEPT
from fleetmem.protocol.memories import FindWrites
from fleetmem.protocol.requests import Arrival, Arrivals, GetArrivals
from fleetmem.protocol.spec import CANARY_USER, AgentSpec
from fleetmem.protocol.writes import WriteState

_NAMED = 3
_ADDS = """
SELECT session_id, received_at, idempotency_key, body, fingerprints FROM writes
LEFT JOIN texts ON texts.write_id = id LEFT JOIN redactions ON redactions.write_id = id
WHERE kind = 'add' AND user_id = ? AND agent_id = ? AND received_at >= ? ORDER BY received_at
"""
_NEWEST = """
SELECT writes.*, said, body FROM writes LEFT JOIN texts ON write_id = id
WHERE ({states}) AND place < ?1 AND (?2 IS NULL OR user_id = ?2 AND agent_id = ?3) AND user_id IS NOT ?5
AND (?4 = '' OR instr(id, lower(?4)) = 1 OR instr(lower(said), lower(?4))
     OR id IN (SELECT write_id FROM made WHERE memory_id IN (SELECT value FROM json_each(?7))))
ORDER BY place DESC LIMIT ?6
"""
_LAST_ERASURE = """
SELECT max(received_at) FROM writes
WHERE kind = 'delete_all' AND state != 'dropped' AND user_id = ?1 AND coalesce(agent_id, ?2) = ?2
"""


class Review:
    def __init__(self, database: Database) -> None:
        self._db = database

    def entries(self, states: Sequence[WriteState] = (), after: int = 0, limit: int = -1) -> list[Entry]:
        return self._db.entries(f"({_in_states(states)}) AND place > ? ORDER BY place LIMIT ?", after, limit)

    def newest(
        self, asked: FindWrites, agent: AgentSpec | None, with_words: Sequence[str]
    ) -> list[tuple[Entry, str | None]]:
        """Each with its words, while the journal has them. `with_words` are the memories that hold the text."""
        ids = agent.ids if agent else (None, None)
        query = _NEWEST.format(states=_in_states(asked.states))
        rows = self._db.rows(
            query, asked.before, *ids, asked.text, CANARY_USER, asked.limit, json.dumps(with_words)
        )
        return [(Entry.from_row(row), row["body"] and (row["said"] or said_in(row["body"]))) for row in rows]

    def misaddressed(self) -> list[Entry]:
        return self._db.entries("state = 'parked' AND reason = ? ORDER BY place LIMIT ?", UNDECLARED, _NAMED)

    def find(self, write_id: str) -> Entry | None:
        return next(iter(self._db.entries("id = ?", write_id)), None)

    def require(self, write_id: str) -> Entry:
        if (entry := self.find(write_id)) is None:
            raise FleetmemError(f"the journal has no write {write_id}.")
        return entry

    def beginning_with(self, start: str) -> list[Entry]:
        """Two at most, which shows that more of an id is needed."""
        return self._db.entries(
            "id >= ?1 AND id < ?1 || char(1114111) AND ?1 != '' ORDER BY id LIMIT 2", start
        )

    def of_user(self, user_id: str) -> list[Entry]:
        return self._db.entries("user_id = ? ORDER BY place", user_id)

    def counts(self) -> dict[str, Any]:
        """Under the names that JournalFacts has. A replay or an import is no agent's late write, so it has no age."""
        waiting = self._db.rows(
            "SELECT count(*) AS queued, coalesce(sum(replay), 0) AS replaying,"
            " min(CASE WHEN NOT replay AND kind != 'import' THEN received_at END) AS oldest_queued_at"
            f" FROM writes WHERE {WAITING}"
        )
        parked = self._db.rows(
            "SELECT count(*) AS parked, coalesce(sum(replay), 0) AS parked_replays,"
            " coalesce(sum(reason = ?), 0) AS parked_undeclared FROM writes WHERE state = 'parked'",
            UNDECLARED,
        )
        return {**dict(waiting[0]), **dict(parked[0])}

    def oldest_outside(self, lanes: Sequence[str]) -> float | None:
        """As `oldest_queued_at` of `counts`, without these lanes."""
        oldest: float | None = self._db.value(
            f"SELECT min(received_at) FROM writes WHERE {WAITING} AND NOT replay AND kind != 'import'"
            f" AND lane NOT IN ({', '.join('?' * len(lanes))})",
            *lanes,
        )
        return oldest

    def undelivered(self, agent: AgentSpec) -> tuple[int, int]:
        """Its queued writes, and its parked ones."""
        query = "SELECT count(*) FROM writes WHERE {} AND lane = ? AND agent_id = ?"
        queued, parked = (
            self._db.value(query.format(state), *agent.ids) for state in (WAITING, "state = 'parked'")
        )
        return queued, parked

    def retry(self, entry: Entry, agent: AgentSpec | None = None, *, as_new: bool = False) -> None:
        """Put a parked or dropped write at the back of the queue, with all its attempts again."""
        if entry.state not in (WriteState.PARKED, WriteState.DROPPED):
            raise FleetmemError(
                f"write {entry.id} is {entry.state}; only a parked or dropped one can be retried."
            )
        stored_body = self._db.value("SELECT body FROM texts WHERE write_id = ?", entry.id)
        if stored_body is None:
            raise FleetmemError(f"the text of write {entry.id} is no longer in the journal.")
        body = json.loads(stored_body)
        with self._db.transaction() as db:
            if agent:
                body |= {"user_id": agent.user_id, "agent_id": agent.agent_id}
                db.execute(
                    "UPDATE writes SET lane = ?1, user_id = ?1, agent_id = ?2 WHERE id = ?3",
                    (agent.user_id, agent.agent_id, entry.id),
                )
            if as_new and entry.kind.adds:
                body["memory_at"] = datetime.now(UTC).isoformat()
                db.execute("UPDATE writes SET received_at = ? WHERE id = ?", (time.time(), entry.id))
            db.execute("UPDATE texts SET body = ? WHERE write_id = ?", (json.dumps(body), entry.id))
            db.execute(
                "UPDATE writes SET place = (SELECT max(place) + 1 FROM writes), state = 'queued', attempts = 0,"
                " replay = 0, reason = NULL, ended_at = NULL WHERE id = ?",
                (entry.id,),
            )

    def requeue_empty(self, since: float) -> int:
        """Conversations that stored nothing go to the back of the queue, in order. They keep their own time."""
        with self._db.transaction() as db:
            (last,) = db.execute("SELECT coalesce(max(place), 0) FROM writes").fetchone()
            found = db.execute(
                "SELECT id FROM writes JOIN texts ON write_id = id WHERE state = 'nothing_to_store'"
                " AND kind = 'add' AND user_id != ? AND ended_at >= ? ORDER BY place",
                (CANARY_USER, since),
            ).fetchall()
            db.executemany(
                "UPDATE writes SET place = ?, state = 'queued', attempts = 0, ended_at = NULL WHERE id = ?",
                [(place, row["id"]) for place, row in enumerate(found, last + 1)],
            )
        return len(found)

    def drop(self, entry: Entry) -> None:
        if entry.state not in (WriteState.PARKED, WriteState.QUEUED):
            raise FleetmemError(
                f"write {entry.id} is {entry.state}; only a parked or queued one can be dropped."
            )
        update = "UPDATE writes SET state = 'dropped', reason = ?, ended_at = ? WHERE id = ?"
        self._db.rows(update, BY_OPERATOR, time.time(), entry.id)

    def forget_canaries(self) -> None:
        self._db.rows(f"DELETE FROM writes WHERE user_id = ? AND NOT {WAITING}", CANARY_USER)
        self._db.flush_erased()


def arrivals(database: Database, asked: GetArrivals, now: float) -> Arrivals:
    return Arrivals(
        arrivals=tuple(map(_arrival, database.rows(_ADDS, asked.user_id, asked.agent_id, asked.since))),
        complete_since=max(now - RECORDS_KEPT, float(database.note(COMPLETE_SINCE) or 0)),
        erased_at=database.value(_LAST_ERASURE, asked.user_id, asked.agent_id) or 0.0,
    )


def _in_states(states: Sequence[WriteState]) -> str:
    """Spelled out, so that the parked ones alone are found by their index."""
    return " OR ".join(f"state = '{WriteState(state)}'" for state in states or WriteState)


def _arrival(row: sqlite3.Row) -> Arrival:
    fingerprints = None
    if row["fingerprints"] is not None:
        fingerprints = tuple(json.loads(row["fingerprints"]))
    elif row["body"] is not None:
        fingerprints = fingerprints_of(json.loads(row["body"]))
    return Arrival(
        session=row["session_id"],
        received_at=row["received_at"],
        key=json.loads(row["idempotency_key"])[-1] if row["idempotency_key"] else None,
        fingerprints=fingerprints,
    )
