"""How far the journal had got, in a file of its own: the proof that a missing or shorter journal is a loss.

It is written after each commit and not synced. So it may lag behind the journal, but is never ahead of a whole one.
"""

import logging
import os
import sqlite3
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from fleetmem.protocol.wire import Wire

UNDELIVERED = "state IN ('queued', 'delivering', 'parked')"
_LENGTH = 512  # one sector, overwritten in place: that needs no free space, and is not torn
# A running count, since counting a long backlog at every commit would slow the gate.
_COUNT = f"""
CREATE TEMP TABLE IF NOT EXISTS undelivered (writes INTEGER);
DELETE FROM undelivered;
INSERT INTO undelivered SELECT count(*) FROM writes WHERE {UNDELIVERED};
CREATE TEMP TRIGGER IF NOT EXISTS count_insert AFTER INSERT ON writes
BEGIN UPDATE undelivered SET writes = writes + (new.{UNDELIVERED}); END;
CREATE TEMP TRIGGER IF NOT EXISTS count_update AFTER UPDATE OF state ON writes
BEGIN UPDATE undelivered SET writes = writes + (new.{UNDELIVERED}) - (old.{UNDELIVERED}); END;
CREATE TEMP TRIGGER IF NOT EXISTS count_delete AFTER DELETE ON writes
BEGIN UPDATE undelivered SET writes = writes - (old.{UNDELIVERED}); END;
"""
_STATE = """
SELECT (SELECT value FROM notes WHERE key = 'id'), (SELECT writes FROM undelivered),
       max(place), received_at, kind FROM writes
"""
logger = logging.getLogger(__name__)


class Watermark(Wire):
    format: Literal[1] = 1
    journal_id: str
    sequences: dict[str, int]  # the last number that each table gave out
    undelivered: int
    last_write_at: float | None
    # If the journal is lost, only later turns may be sent again: earlier ones are stored, or may have been deleted.
    settled_at: float

    def lead(self, table: str, found: Mapping[str, int]) -> int:
        """How many rows a table was given after the copy that has these sequences was made."""
        return max(self.sequences.get(table, 0) - found.get(table, 0), 0)

    def is_ahead_of(self, found: Mapping[str, int]) -> bool:
        return any(self.lead(table, found) for table in self.sequences)


def sequences(db: sqlite3.Connection) -> dict[str, int]:
    query = "SELECT name, seq FROM sqlite_sequence WHERE name IN ('writes', 'changes', 'events')"
    return {name: int(number) for name, number in db.execute(query)}


def start_counting(db: sqlite3.Connection) -> None:
    db.executescript(_COUNT)


def measure(db: sqlite3.Connection, before: Watermark | None = None) -> Watermark:
    journal_id, undelivered, _, last_write_at, kind = db.execute(_STATE).fetchone()
    settles = not undelivered or kind in ("update", "delete", "delete_all") or before is None
    settled_at = max(before.settled_at if before else 0.0, (last_write_at or 0.0) * settles)
    return Watermark(
        journal_id=journal_id,
        sequences=sequences(db),
        undelivered=undelivered,
        last_write_at=last_write_at,
        settled_at=settled_at,
    )


@cache
def file_of(journal: Path) -> Path:
    """Named so that a pattern which removes the journal's own files spares it."""
    return journal.with_name(f".{journal.stem}-watermark.json")


def read(journal: Path) -> Watermark | None:
    try:
        return Watermark.model_validate_json(file_of(journal).read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        logger.warning("%s cannot be read, and is made anew from the journal", file_of(journal))
        return None


def write(journal: Path, mark: Watermark, *, sync: bool = False) -> None:
    file = os.open(file_of(journal), os.O_WRONLY | os.O_CREAT, 0o600)
    try:
        written = os.write(file, mark.model_dump_json().encode().ljust(_LENGTH))
        if sync:
            os.ftruncate(file, written)
            os.fsync(file)
    finally:
        os.close(file)
