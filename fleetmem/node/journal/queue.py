"""A write's way through the journal: accepted, delivered, and then stored or parked."""

import json
import secrets
import shutil
import sqlite3
import time
from collections.abc import Iterator, Sequence
from typing import Any

from fleetmem.node.journal.database import Database, JournalError
from fleetmem.node.journal.effects import Effects, add_change
from fleetmem.node.journal.entries import (
    ANY_LANE,
    NO_LANE,
    OF_A_MOVE,
    UNDECLARED,
    Deletion,
    Deletions,
    Entry,
    MadeMemory,
    Memory,
    NewWrite,
    Redaction,
)
from fleetmem.node.journal.history import add_event
from fleetmem.node.journal.imports import Portion
from fleetmem.protocol.events import EventBody
from fleetmem.protocol.spec import CANARY_USER
from fleetmem.protocol.writes import WriteKind, WriteState

SIZE_LIMIT = 2**30
DISK_RESERVE = 16 * 2**20  # so that the writes already accepted can still be finished
WAITING = "state IN ('queued', 'delivering')"  # spelled as in the index, or SQLite will not use it


class JournalFullError(JournalError):
    pass


class Queue:
    def __init__(self, database: Database, size_limit: int = SIZE_LIMIT) -> None:
        self._db = database
        self.size_limit = size_limit

    def accept(self, write: NewWrite, now: float) -> Entry:
        """The write is on disk when this returns. A repeated key gives the write that first had it."""
        key = None
        if write.idempotency_key is not None:
            key = json.dumps(
                [write.kind, write.user_id, write.agent_id, write.memory_id, write.idempotency_key]
            )
            if known := self._db.entries("idempotency_key = ?", key):
                return known[0]
        body = json.dumps(write.body, ensure_ascii=False)
        if write.kind not in (WriteKind.DELETE, WriteKind.DELETE_ALL):
            self.require_room(len(body))
        target = self.memory_with_id(write.memory_id) if write.memory_id else None
        named = write.owner or (write.user_id, write.agent_id)
        user_id, agent_id = (target.user_id, target.agent_id) if target else named
        values = {
            "id": _new_id(),
            "idempotency_key": key,
            "kind": write.kind,
            "lane": user_id or (NO_LANE if write.unowned else ANY_LANE),
            "user_id": user_id,
            "agent_id": agent_id,
            "session_id": write.session_id,
            "memory_id": write.memory_id,
            "target": target.model_dump_json() if target else None,
            "received_at": now,
            "state": WriteState.PARKED if write.undeclared else WriteState.QUEUED,
            "reason": UNDECLARED if write.undeclared else None,
        }
        with self._db.transaction() as db:
            insert = f"INSERT INTO writes ({', '.join(values)}) VALUES (:{', :'.join(values)})"
            place = db.execute(insert, values).lastrowid
            db.execute("INSERT INTO texts VALUES (?, ?, ?)", (values["id"], write.said, body))
            if write.redaction:
                write.redaction.record(db, str(values["id"]))
            return Entry.from_row(db.execute("SELECT * FROM writes WHERE place = ?", (place,)).fetchone())

    def heads(self) -> list[Entry]:
        """The writes whose turn it is: the first of each user, and an import only when nothing else waits.

        An edit whose owner could not be looked up may touch anyone's memory, so it goes alone.
        """
        firsts = sorted(self._first_of_each_lane(), key=lambda entry: (entry.behind is not None, entry.place))
        barrier = next((index for index, entry in enumerate(firsts) if entry.lane == ANY_LANE), len(firsts))
        return firsts[: barrier or 1]

    def body(self, entry: Entry) -> dict[str, Any]:
        if (text := self._db.value("SELECT body FROM texts WHERE write_id = ?", entry.id)) is None:
            raise JournalError(f"the text of write {entry.id} is no longer in the journal")
        body: dict[str, Any] = json.loads(text)
        return body

    def redact(self, entry: Entry, body: dict[str, Any], redaction: Redaction) -> None:
        with self._db.transaction() as db:
            update = "UPDATE texts SET said = '', body = ? WHERE write_id = ?"
            db.execute(update, (json.dumps(body, ensure_ascii=False), entry.id))
            redaction.record(db, entry.id)
        self._db.flush_erased()

    def begin(self, entry: Entry, attempt_id: str) -> bool:
        """False if it has been dropped or parked since its turn came."""
        update = f"UPDATE writes SET state = 'delivering', attempt_id = ? WHERE id = ? AND {WAITING}"
        with self._db.transaction() as db:
            return db.execute(update, (attempt_id, entry.id)).rowcount > 0

    def put_back(self, entry: Entry, reason: str, *, spent: bool) -> None:
        """Its attempt has been undone, and it keeps its turn."""
        with self._db.transaction() as db:
            _set_state(db, entry, WriteState.QUEUED, reason, spent)

    def park(self, entry: Entry, reason: str, event: EventBody | None, *, spent: bool) -> None:
        with self._db.transaction() as db:
            _set_state(db, entry, WriteState.PARKED, reason, spent)
            if event:
                add_event(db, event)

    def finish(
        self,
        entry: Entry,
        state: WriteState,
        made: Sequence[MadeMemory],
        target: Memory | None,
        event: EventBody | None = None,
        portion: Portion | None = None,
        effects: Effects | None = None,
    ) -> None:
        """The runner has committed its attempt."""
        with self._db.transaction() as db:
            if event:
                add_event(db, event)
            if not _set_state(db, entry, state, None, spent=True):
                return  # it went with a damaged journal while it was being delivered
            db.execute("UPDATE writes SET ended_at = ? WHERE id = ?", (time.time(), entry.id))
            if portion:
                portion.record(db, entry)
            if target:
                db.execute(
                    "UPDATE writes SET target = ?, lane = ?, user_id = ?, agent_id = ? WHERE id = ?",
                    (target.model_dump_json(), target.user_id, target.user_id, target.agent_id, entry.id),
                )
            db.executemany(
                "INSERT OR REPLACE INTO made VALUES (?, ?, ?, ?, ?)",
                [(m.memory_id, entry.id, m.user_id, m.agent_id, m.fingerprint) for m in made],
            )
            stored = state is WriteState.STORED
            if (stored or effects) and entry.user_id != CANARY_USER:
                add_change(db, entry.id if stored else None, effects)
            if entry.kind is WriteKind.DELETE_ALL:
                _erase_scope(db, entry)
        if entry.kind is WriteKind.DELETE_ALL:
            self._db.flush_erased()

    def deletions_since(self, entry: Entry) -> Deletions:
        deletes = self._db.rows(
            "SELECT memory_id, target, state FROM writes"
            " WHERE kind = 'delete' AND lane = ? AND received_at > ? AND state != 'dropped' AND target NOT NULL",
            entry.lane,
            entry.received_at,
        )
        made = self._db.rows("SELECT memory_id, fingerprint FROM made WHERE write_id = ?", entry.id)
        lost_one = {row["memory_id"] for row in deletes} & {row["memory_id"] for row in made}
        done = (row for row in deletes if row["state"] in (WriteState.STORED, WriteState.NOTHING_TO_STORE))
        return Deletions(
            frozenset(Memory.model_validate_json(row["target"]).fingerprint for row in done),
            frozenset(row["fingerprint"] for row in made) if lost_one and entry.replay else None,
        )

    def deletions_after(self, position: int) -> list[Deletion]:
        """Those that were acknowledged and have not been carried out, or were only after a position."""
        rows = self._db.rows(
            "SELECT user_id, memory_id, body FROM writes LEFT JOIN texts ON write_id = id"
            f" WHERE kind IN ('delete', 'delete_all') AND id IN (SELECT id FROM writes WHERE {WAITING}"
            " UNION SELECT id FROM writes WHERE state = 'parked'"
            " UNION SELECT write_id FROM changes WHERE position > ?)",
            position,
        )
        return [_deletion(*row) for row in rows]

    def waiting_words(self, user_id: str, limit: int) -> list[sqlite3.Row]:
        """What a user said in the newest writes that are not stored yet, and are not about to be erased."""
        rows = self._db.rows(
            "SELECT id, kind, agent_id, session_id, received_at, said FROM writes JOIN texts ON write_id = id"
            f" WHERE lane = ? AND {WAITING} AND behind IS NULL ORDER BY place DESC LIMIT ?",
            user_id,
            limit,
        )
        erased_from = next(
            (i for i, row in enumerate(rows) if row["kind"] == WriteKind.DELETE_ALL), len(rows)
        )
        return rows[:erased_from]

    def _first_of_each_lane(self) -> Iterator[Entry]:
        # Hops from lane to lane in the index, so that a long backlog costs nothing.
        condition = f"{WAITING} AND lane {{}} ? ORDER BY lane, behind, place LIMIT 1"
        found = self._db.entries(condition.format(">="), ANY_LANE)
        while found:
            yield found[0]
            found = self._db.entries(condition.format(">"), found[0].lane)

    def memory_with_id(self, memory_id: str) -> Memory | None:
        """None once it has been deleted: a second delete must not hit the same fact, told again since."""
        rows = self._db.rows(
            "SELECT user_id, agent_id, fingerprint FROM made WHERE memory_id = ?1 AND NOT EXISTS ("
            " SELECT 1 FROM writes WHERE kind = 'delete' AND lane = made.user_id"
            " AND memory_id = ?1 AND state != 'dropped') ORDER BY rowid DESC LIMIT 1",
            memory_id,
        )
        return Memory(**dict(rows[0])) if rows else None

    def require_room(self, size: int, share: float = 1.0) -> None:
        if self._db.size + size > (limit := int(self.size_limit * share)):
            raise JournalFullError(f"the journal is at its limit of {limit // 2**20} MiB")
        if shutil.disk_usage(self._db.path.parent).free - size < DISK_RESERVE:
            raise JournalFullError("the journal's disk is full")

    def try_room(self, size: int) -> None:
        """Raises unless a write of this size would be accepted. Only a real commit shows a quota or a lock."""
        self.require_room(size)
        with self._db.transaction() as db:
            db.execute("INSERT OR REPLACE INTO notes VALUES ('trial', hex(zeroblob(?)))", (size // 2,))
        self._db.rows("DELETE FROM notes WHERE key = 'trial'")


def _new_id() -> str:
    """In order of time, so that the indexes grow at their ends. Random ids cost more the larger the journal."""
    return f"{time.time_ns() // 1000:013x}{secrets.randbits(12):03x}"


def _set_state(
    db: sqlite3.Connection, entry: Entry, state: WriteState, reason: str | None, spent: bool
) -> bool:
    update = "UPDATE writes SET state = ?, reason = ?, attempts = attempts + ? WHERE id = ?"
    return db.execute(update, (state, reason, spent, entry.id)).rowcount > 0


def _deletion(user_id: str | None, memory_id: str | None, body: str | None) -> Deletion:
    scope = json.loads(body or "{}")
    return Deletion(user_id, memory_id, scope.get("agent_ids", ()), scope.get("session_ids", ()))


def _erase_scope(db: sqlite3.Connection, delete_all: Entry) -> None:
    """Remove the text of every earlier write that a delete_all covers, parked ones and waiting imports too."""
    query = "SELECT body, session_id FROM texts JOIN writes ON id = write_id WHERE id = ?"
    body, session_id = db.execute(query, (delete_all.id,)).fetchone()
    deletion = _deletion(delete_all.user_id, None, body)
    earlier = db.execute(
        "SELECT id, user_id, agent_id, session_id FROM writes WHERE user_id = ?"
        f" AND (place < ? AND kind IN ('add', 'add_extracted', 'update', 'import') AND NOT {WAITING}"
        " OR behind NOT NULL AND received_at < ?)"
        # A move deletes a copy of the memories, and not the writes that wait for their agent.
        " AND NOT (? AND state = 'parked' AND reason IN (SELECT ? UNION SELECT reason FROM departures))",
        (delete_all.user_id, delete_all.place, delete_all.received_at, session_id == OF_A_MOVE, UNDECLARED),
    )
    covered = [(write_id,) for write_id, *ids in earlier.fetchall() if deletion.covers(*ids)]
    db.executemany("DELETE FROM texts WHERE write_id = ?", covered)
    db.executemany("DELETE FROM made WHERE write_id = ?", covered)
    db.executemany("DELETE FROM imports WHERE write_id = ?", covered)
    db.executemany(
        "UPDATE writes SET state = 'dropped', reason = 'erased by delete_all', ended_at = received_at"
        " WHERE id = ? AND state IN ('parked', 'queued')",
        covered,
    )
