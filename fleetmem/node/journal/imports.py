"""Imports in the journal: batches of memories that wait behind an agent's own writes."""

import json
import sqlite3
import time
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from fleetmem.node.journal.database import Database
from fleetmem.node.journal.entries import BY_OPERATOR, Entry
from fleetmem.protocol.imports import Fate, Form, Imported, ImportFate
from fleetmem.protocol.spec import AgentSpec
from fleetmem.protocol.writes import WriteKind, WriteState

# The runner takes from a batch of facts those that one model call can weigh, and leaves the rest for the next.
_BATCH = {Form.FACT: 32, Form.VERBATIM: 64, Form.TURN: 1, Form.MOVED: 64}
_FATES = """
SELECT key, placed, id, state, reason FROM imports CROSS JOIN writes ON id = write_id
WHERE key IN (SELECT value FROM json_each(?1)) AND user_id = ?2 AND agent_id = ?3 AND (
    ?4 IS NULL OR state IN ('queued', 'delivering', 'parked')
    OR ?4 = (SELECT bank FROM import_banks WHERE since <= ended_at ORDER BY rowid DESC LIMIT 1)
) ORDER BY imports.rowid
"""
_UNDONE = """
DELETE FROM imports WHERE write_id IN (SELECT id FROM writes WHERE kind = 'import' AND (
    state = 'stored' AND NOT EXISTS (SELECT 1 FROM changes WHERE write_id = writes.id AND position NOT BETWEEN ? AND ?)
    OR state = 'nothing_to_store' AND ?))
"""
_WAITING = """
SELECT count(*) FROM writes CROSS JOIN imports ON write_id = id
WHERE state IN ('queued', 'delivering') AND lane = ? AND agent_id = ?
"""

Body = dict[str, Any]


class Imports:
    def __init__(self, database: Database) -> None:
        self._db = database

    def accept(self, agent: AgentSpec, memories: Sequence[Imported]) -> int:
        """All or none. One that waits already is left out, so a request may be repeated."""
        fates = self.fates(agent, [memory.key for memory in memories])
        new = [m for m in memories if m.key not in fates or fates[m.key].fate is not Fate.WAITING]
        scope = {"user_id": agent.user_id, "agent_id": agent.agent_id}
        with self._db.transaction() as db:
            last = _turn(db, "max", agent.user_id)
            for form, group in groupby(new, key=lambda memory: memory.form):
                run = [memory.model_dump(mode="json") for memory in group]
                for start in range(0, len(run), _BATCH[form]):
                    last += 1
                    _insert(db, scope | {"memories": run[start : start + _BATCH[form]]}, last, time.time())
        return len(new)

    def note_bank(self, bank: str, *, holds_imports: bool) -> None:
        """Imports go to this bank from now on. Those whose bank is not known went here only if it holds any."""
        with self._db.transaction() as db:
            db.execute(
                "INSERT INTO import_banks SELECT 0, NULL WHERE NOT EXISTS (SELECT 1 FROM import_banks)"
            )
            db.execute(
                "UPDATE import_banks SET bank = ? WHERE bank IS NULL", (bank if holds_imports else "",)
            )
            if db.execute("SELECT bank FROM import_banks ORDER BY rowid DESC").fetchone()[0] != bank:
                db.execute("INSERT INTO import_banks VALUES (?, ?)", (time.time(), bank))

    def fates(self, agent: AgentSpec, keys: Sequence[str], bank: str | None = None) -> dict[str, ImportFate]:
        """Given a bank, it leaves out what ended in another."""
        rows = self._db.rows(_FATES, json.dumps(keys), agent.user_id, agent.agent_id, bank)
        return {
            key: ImportFate(fate=fate, write_id=row["id"], reason=row["reason"])
            for key, row in {row["key"]: row for row in rows}.items()
            if (fate := _fate(row))
        }

    def waiting(self, agent: AgentSpec) -> int:
        return int(self._db.value(_WAITING, *agent.ids))

    def promote(self, entry: Entry) -> Entry:
        """Its turn has come. From here on it is an ordinary write, so a replay keeps the order of delivery."""
        if entry.behind is None:
            return entry
        update = "UPDATE writes SET behind = NULL, place = (SELECT max(place) + 1 FROM writes) WHERE id = ?"
        self._db.rows(update, entry.id)
        return self._db.entries("id = ?", entry.id)[0]

    def halve(self, entry: Entry) -> bool:
        """Instead of parking a batch, try its halves: in the end only the memories at fault are parked.

        A replay stays whole, since its halves would come after the deletes that followed it.
        """
        if entry.kind is not WriteKind.IMPORT or entry.replay:
            return False
        with self._db.transaction() as db:
            body = _body(db, entry)
            if body is None or (count := len(body["memories"])) < 2:
                return False
            _put_off(db, entry, body, range(count // 2, count))
            db.execute(
                "UPDATE writes SET state = 'queued', attempts = 0, reason = NULL, behind = ? WHERE id = ?",
                (_turn(db, "min", entry.lane) - 1, entry.id),
            )
        return True


@dataclass(frozen=True)
class Portion:
    """What one attempt did with a batch, by each memory's position in it."""

    placed: Collection[int]
    put_off: Collection[int]

    def record(self, db: sqlite3.Connection, entry: Entry) -> None:
        if (body := _body(db, entry)) is None:
            return
        placed = [(entry.id, body["memories"][position]["key"]) for position in self.placed]
        db.executemany("UPDATE imports SET placed = 1 WHERE write_id = ? AND key = ?", placed)
        if self.put_off:
            _put_off(db, entry, body, self.put_off)


def forget_undone_imports(
    db: sqlite3.Connection, base: int, restored_at: int, *, facts_left_out: bool
) -> None:
    """After a restore to `base`. What the model found known may have been known from a fact that is left out."""
    db.execute(_UNDONE, (base + 1, restored_at, facts_left_out))


def _fate(row: sqlite3.Row) -> Fate | None:
    match row["state"]:
        case WriteState.QUEUED | WriteState.DELIVERING:
            return Fate.WAITING
        case WriteState.PARKED:
            return Fate.PARKED
        case WriteState.DROPPED:  # what a restore left out may be imported again
            return Fate.DROPPED if row["reason"] == BY_OPERATOR else None
    return Fate.STORED if row["placed"] else Fate.KNOWN


def _body(db: sqlite3.Connection, entry: Entry) -> Body | None:
    row = db.execute("SELECT body FROM texts WHERE write_id = ?", (entry.id,)).fetchone()
    return json.loads(row[0]) if row else None


def _turn(db: sqlite3.Connection, extreme: str, lane: str) -> int:
    query = f"SELECT {extreme}(behind) FROM writes WHERE state IN ('queued', 'delivering') AND lane = ?"
    return int(db.execute(query, (lane,)).fetchone()[0] or 0)


def _insert(db: sqlite3.Connection, body: Body, behind: int, received_at: float) -> None:
    write_id = uuid.uuid4().hex[:16]
    db.execute(
        "INSERT INTO writes (id, kind, lane, user_id, agent_id, session_id, received_at, state, behind)"
        " VALUES (?1, 'import', ?2, ?2, ?3, 'default_session', ?4, 'queued', ?5)",
        (write_id, body["user_id"], body["agent_id"], received_at, behind),
    )
    db.execute("INSERT INTO texts VALUES (?, '', ?)", (write_id, json.dumps(body, ensure_ascii=False)))
    keys = [(write_id, memory["key"]) for memory in body["memories"]]
    db.executemany("INSERT OR IGNORE INTO imports (write_id, key) VALUES (?, ?)", keys)


def _put_off(db: sqlite3.Connection, entry: Entry, body: Body, positions: Collection[int]) -> None:
    """Move some of a batch into a write of their own, the next of its lane's imports."""
    later = [memory for n, memory in enumerate(body["memories"]) if n in positions]
    kept = [memory for n, memory in enumerate(body["memories"]) if n not in positions]
    db.execute(
        "UPDATE texts SET body = ? WHERE write_id = ?", (json.dumps(body | {"memories": kept}), entry.id)
    )
    db.executemany(
        "DELETE FROM imports WHERE write_id = ? AND key = ?", [(entry.id, m["key"]) for m in later]
    )
    _insert(db, body | {"memories": later}, _turn(db, "min", entry.lane) - 1, entry.received_at)
