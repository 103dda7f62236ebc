"""What the node remembers besides writes: events, token counts and windows."""

import sqlite3
import time
from collections.abc import Iterable
from itertools import takewhile

from pydantic import TypeAdapter

from fleetmem.node.journal.database import Database
from fleetmem.protocol.events import CapHit, Event, EventBody, Usage, Work
from fleetmem.protocol.report import Extractions
from fleetmem.protocol.windows import WindowKind, WindowRecord

_EVENTS_KEPT = 90 * 86400
_TOTALS_KEPT = 400 * 86400
_EVENTS_READ = 400
_JUDGED = 20  # writes that made facts
_ENDED = "json_extract(record, '$.ended') NOT NULL"
_LAST_CAP_HIT = "last cap hit"
_BODY: TypeAdapter[EventBody] = TypeAdapter(EventBody)


def add_event(db: sqlite3.Connection, body: EventBody) -> None:
    seq = db.execute(
        "INSERT INTO events (at, body) VALUES (?, ?)", (time.time(), body.model_dump_json())
    ).lastrowid
    if isinstance(body, CapHit):
        db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (_LAST_CAP_HIT, str(seq)))


class History:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add_event(self, body: EventBody) -> None:
        with self._db.transaction() as db:
            add_event(db, body)

    def events(self, after: int, limit: int) -> list[Event]:
        rows = self._db.rows("SELECT * FROM events WHERE seq > ? ORDER BY seq LIMIT ?", after, limit)
        return [Event(seq=row["seq"], at=row["at"], body=_BODY.validate_json(row["body"])) for row in rows]

    def last_cap_hit(self) -> Event | None:
        seq = int(self._db.note(_LAST_CAP_HIT) or 0)
        return next((event for event in self.events(seq - 1, 1) if event.seq == seq), None)

    def latest_extractions(self, models_key: str, tried_at: float) -> Extractions:
        rows = self._db.rows(
            "SELECT at, json_extract(body, '$.work') AS work, json_extract(body, '$.baseless') AS baseless"
            " FROM events WHERE seq > (SELECT max(seq) FROM events) - ?"
            " AND json_extract(body, '$.models_key') = ? AND work != ? ORDER BY seq DESC",
            _EVENTS_READ,
            models_key,
            Work.UNEXTRACTED,
        )
        with_facts = [row for row in rows if row["work"] != Work.NOTHING][:_JUDGED]
        empty = takewhile(lambda row: row["work"] == Work.NOTHING and row["at"] > tried_at, rows)
        return Extractions(
            with_facts=len(with_facts),
            baseless=sum(bool(row["baseless"]) for row in with_facts),
            last_fact_at=next((row["at"] for row in with_facts if not row["baseless"]), None),
            empty_since_trial=len(list(empty)),
        )

    def add_usage(self, counts: Iterable[Usage]) -> None:
        with self._db.transaction() as db:
            db.executemany(
                _ADD_USAGE, [count.model_dump() | {"agent": count.agent or ""} for count in counts]
            )

    def usage(self, since: float) -> list[Usage]:
        rows = self._db.rows("SELECT * FROM usage WHERE hour > ? ORDER BY hour", since - 3600)
        return [Usage(**dict(row) | {"agent": row["agent"] or None}) for row in rows]

    def save_window(self, record: WindowRecord) -> None:
        upsert = "INSERT INTO windows VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET record = ?3"
        self._db.rows(upsert, record.id, record.started, record.model_dump_json())

    def windows(self, limit: int, since: float = 0.0) -> list[WindowRecord]:
        return self._windows("started >= ?", limit, since)

    def window(self, window_id: str) -> WindowRecord | None:
        return self._last_window("id = ?", window_id)

    def unfinished_windows(self) -> list[WindowRecord]:
        return self._windows("json_extract(record, '$.ended') IS NULL", -1)

    def last_digest(self, *, good: bool = False) -> WindowRecord | None:
        condition = "json_extract(record, '$.kind') = ? AND json_extract(record, '$.ok') >= ?"
        return self._last_window(f"{condition} AND {_ENDED}", WindowKind.DIGEST, good)

    def last_replacement(self) -> str | None:
        """The latest window that put another bank in this one's place."""
        window_id: str | None = self._db.value(
            "SELECT id FROM windows WHERE json_extract(record, '$.kind') IN ('repair', 'restore')"
            f" AND json_extract(record, '$.outcome') = 'done' AND {_ENDED} ORDER BY rowid DESC LIMIT 1"
        )
        return window_id

    def prune(self, now: float) -> None:
        with self._db.transaction() as db:
            db.execute("DELETE FROM events WHERE at < ?", (now - _EVENTS_KEPT,))
            db.execute("DELETE FROM usage WHERE hour < ?", (now - _TOTALS_KEPT,))
            db.execute("DELETE FROM windows WHERE started < ?", (now - _TOTALS_KEPT,))

    def _last_window(self, condition: str, *parameters: object) -> WindowRecord | None:
        return next(iter(self._windows(condition, 1, *parameters)), None)

    def _windows(self, condition: str, limit: int, *parameters: object) -> list[WindowRecord]:
        query = f"SELECT record FROM windows WHERE {condition} ORDER BY rowid DESC LIMIT ?"
        return [WindowRecord.model_validate_json(row[0]) for row in self._db.rows(query, *parameters, limit)]


_ADD_USAGE = """
INSERT INTO usage
VALUES (:hour, :agent, :stage, :calls, :input_tokens, :output_tokens, :reasoning_tokens, :cap_hits, :cost)
ON CONFLICT (hour, agent, stage) DO UPDATE SET
    calls = calls + :calls, input_tokens = input_tokens + :input_tokens,
    output_tokens = output_tokens + :output_tokens, reasoning_tokens = reasoning_tokens + :reasoning_tokens,
    cap_hits = cap_hits + :cap_hits, cost = coalesce(cost + :cost, cost, :cost)
"""
