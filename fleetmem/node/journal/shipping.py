"""The journal's side of the replica: which rows have changed, and the two forms in which they leave the host.

A base is a copy of the whole file. A segment holds the rows that changed between two numbers of the table
`unshipped`, as they were at one moment. So a base and the segments after it give the journal as it was then.
"""

import base64
import json
import shutil
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import IO, Any

from fleetmem.errors import FleetmemError
from fleetmem.host.sqlite_files import quoted
from fleetmem.node.journal.database import Database, connect
from fleetmem.node.journal.queue import DISK_RESERVE
from fleetmem.node.journal.recovery import SHIPPED_TO, record_loss
from fleetmem.protocol.writes import JournalLoss

FORMAT = 1
_PREFIX = "ship_"
# Kept answers only save money, and hold vectors.
_TABLES = """
SELECT name FROM sqlite_master
WHERE type = 'table' AND name NOT IN ('sqlite_sequence', 'migrations', 'unshipped', 'answers')
"""
_TRIGGERS = f"SELECT name FROM sqlite_master WHERE type = 'trigger' AND name GLOB '{_PREFIX}*'"
# Changes to these go with the next segment, and cause none, so that an idle host stays quiet.
_OLDEST_URGENT = (
    "SELECT at FROM unshipped WHERE name NOT IN ('notes', 'usage', 'events') ORDER BY seq LIMIT 1"
)
_LAST = "SELECT coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'unshipped'), 0)"
_SHIPPED = f"SELECT coalesce((SELECT min(seq) - 1 FROM unshipped), ({_LAST}))"

Sink = AbstractContextManager[IO[bytes]]


class Shipping:
    def __init__(self, database: Database) -> None:
        self._db = database
        self.last_at_start = int(database.value(_LAST))

    @property
    def shipped(self) -> int:
        """The number up to which the replica has every change."""
        return int(self._db.value(_SHIPPED))

    @property
    def waiting_since(self) -> float | None:
        since: float | None = self._db.value(_OLDEST_URGENT)
        return since

    @property
    def has_unshipped(self) -> bool:
        return bool(self._db.rows("SELECT 1 FROM unshipped LIMIT 1"))

    def follows(self, generation: str) -> bool:
        """Whether every change since that generation's base was noted. A migration, a VACUUM or a salvage ends that."""
        return self._db.note(SHIPPED_TO) == self._mark(generation) and bool(self._db.rows(_TRIGGERS))

    def note_loss(self, cause: str) -> None:
        record_loss(self._db.path, JournalLoss(found_at=time.time(), cause=cause, saved=0, missing=None))

    def went_to(self, url: str) -> bool:
        """`url` may be followed by a generation."""
        return (self._db.note(SHIPPED_TO) or "").startswith(f"{url} ")

    def start(self) -> None:
        """Notes every change from now on, also under an older node, since the triggers are in the file."""
        with self._db.transaction() as db:
            db.execute("DELETE FROM notes WHERE key = ?", (SHIPPED_TO,))
            for (table,) in db.execute(_TABLES).fetchall():
                for event, rows in (("INSERT", ["NEW"]), ("UPDATE", ["OLD", "NEW"]), ("DELETE", ["OLD"])):
                    noted = " UNION ".join(f"SELECT '{table}', {row}.rowid" for row in rows)
                    db.execute(
                        f"CREATE TRIGGER IF NOT EXISTS {_PREFIX}{table}_{event} AFTER {event} ON {table}"
                        f" BEGIN INSERT INTO unshipped (name, number) {noted}; END"
                    )

    def stop(self) -> None:
        with self._db.transaction() as db:
            if db.execute(_TRIGGERS).fetchall():
                _stop_noting(db)

    def note_base(self, generation: str, through: int) -> None:
        self._db.set_note(SHIPPED_TO, self._mark(generation))
        self.note_shipped(through)

    def note_shipped(self, through: int) -> None:
        self._db.rows("DELETE FROM unshipped WHERE seq <= ?", through)

    def break_off(self) -> None:
        """So that the replica begins a new generation."""
        self._db.set_note(SHIPPED_TO, "")

    def _mark(self, generation: str) -> str:
        return f"{generation} {self._db.value('PRAGMA schema_version')}"


def _stop_noting(db: sqlite3.Connection) -> None:
    db.execute("DELETE FROM notes WHERE key = ?", (SHIPPED_TO,))
    for (trigger,) in db.execute(_TRIGGERS).fetchall():
        db.execute(f"DROP TRIGGER {trigger}")
    db.execute("DELETE FROM unshipped")


def write_base(journal: Path, scratch: Path, sink: Callable[[int], Sink]) -> int:
    """Returns the number of the last change that it holds. It and `write_segment` belong in a thread."""
    if shutil.disk_usage(scratch.parent).free < journal.stat().st_size + 4 * DISK_RESERVE:
        raise FleetmemError(f"{scratch.parent} has no room for a copy of the journal")
    try:
        scratch.unlink(missing_ok=True)
        with closing(connect(journal, "ro")) as live, closing(sqlite3.connect(scratch)) as copy:
            copy.execute("PRAGMA synchronous = OFF")
            live.backup(copy)
            copy.executescript("PRAGMA journal_mode = MEMORY; PRAGMA secure_delete = ON")
            with copy:
                through = int(copy.execute(_LAST).fetchone()[0])
                _stop_noting(copy)
                copy.execute("DELETE FROM answers")
        with scratch.open("rb") as file, sink(through) as out:
            shutil.copyfileobj(file, out)
        return through
    finally:
        scratch.unlink(missing_ok=True)


def write_segment(journal: Path, sink: Callable[[int, int], Sink]) -> int:
    with closing(connect(journal, "ro")) as db:
        db.execute("BEGIN")
        after, through = (int(db.execute(query).fetchone()[0]) for query in (_SHIPPED, _LAST))
        head = {
            "format": FORMAT,
            "at": db.execute("SELECT max(at) FROM unshipped").fetchone()[0],
            "sequences": dict(map(tuple, db.execute("SELECT name, seq FROM sqlite_sequence"))),
        }
        with sink(after, through) as out:
            out.write(json.dumps(head).encode() + b"\n")
            for table, number in db.execute("SELECT DISTINCT name, number FROM unshipped"):
                row = db.execute(f"SELECT * FROM {table} WHERE rowid = ?", (number,)).fetchone()
                out.write(json.dumps([table, number, row and dict(row)], default=_encode).encode() + b"\n")
    return through


def apply_segment(db: sqlite3.Connection, segment: IO[bytes]) -> float:
    """Whole or not at all, to a base. Returns the time of its last change."""
    head = json.loads(segment.readline())
    if head["format"] > FORMAT:
        raise FleetmemError("the replica was written by a newer fleetmem. Upgrade this one")
    with db:
        for line in segment:
            table, number, row = json.loads(line, object_hook=_decode)
            db.execute(f"DELETE FROM {quoted(table)} WHERE rowid = ?", (number,))
            if row:
                # Whatever row is in its way has changed too, and is in this segment.
                columns = ", ".join(map(quoted, row))
                insert = (
                    f"INSERT OR REPLACE INTO {quoted(table)} (rowid, {columns}) VALUES (?{', ?' * len(row)})"
                )
                db.execute(insert, (number, *row.values()))
        db.execute("DELETE FROM sqlite_sequence")
        db.executemany("INSERT INTO sqlite_sequence VALUES (?, ?)", head["sequences"].items())
    return float(head["at"] or 0)


def _encode(blob: bytes) -> dict[str, str]:
    return {"$bytes": base64.b64encode(blob).decode()}


def _decode(value: dict[str, Any]) -> Any:
    return base64.b64decode(value["$bytes"]) if "$bytes" in value else value
