"""Copies what can still be read of a damaged journal into a new one."""

import json
import logging
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fleetmem.host.sqlite_files import without_text
from fleetmem.node.journal import schema
from fleetmem.node.journal.entries import Entry
from fleetmem.node.journal.watermark import UNDELIVERED

_HEADER = 100
_LAST_ROWID = 2**40
_TABLES = (
    "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('sqlite_sequence', 'migrations')"
)
logger = logging.getLogger(__name__)


@contextmanager
def readable_copy(journal: Path) -> Iterator[sqlite3.Connection]:
    """The file and its write-ahead log as they lie on disk, with the header or the first page mended if need be.

    SQLite deletes the log of an empty file, though the latest writes are in it. So it is shown only a copy.
    """
    folder = journal.with_name(f".{journal.name}.salvage")
    folder.mkdir(exist_ok=True)
    copy, page = folder / journal.name, schema.first_page()
    try:
        for mended in (0, _HEADER, len(page)):
            for suffix in ("", "-wal", "-shm"):
                Path(f"{copy}{suffix}").unlink(missing_ok=True)
                if suffix != "-shm" and Path(f"{journal}{suffix}").exists():
                    shutil.copyfile(f"{journal}{suffix}", f"{copy}{suffix}")
            copy.touch()
            with copy.open("r+b") as file:
                file.write(page[:mended])
            with closing(sqlite3.connect(copy)) as db:
                db.execute("PRAGMA writable_schema = ON")  # or a file that was cut short is refused whole
                if mended == len(page) or _has_tables(db):
                    yield db
                    return
    finally:
        shutil.rmtree(folder)


def copy_rows(old: sqlite3.Connection, fresh: sqlite3.Connection) -> bool:
    """By the names of the tables and columns that both have. True if every row could be read."""
    whole = True
    for (table,) in fresh.execute(_TABLES).fetchall():
        try:
            held = {column[1] for column in old.execute(f"PRAGMA table_info({table})").fetchall()}
        except sqlite3.Error as error:
            logger.error("the damaged journal's tables cannot be read: %s", error)
            return False
        columns = [column[1] for column in fresh.execute(f"PRAGMA table_info({table})") if column[1] in held]
        if columns:
            whole &= _copy_table(old, fresh, table, ["rowid", *columns])
    return whole


def drop_fragments(fresh: sqlite3.Connection) -> bool:
    """Remove the writes that could not be delivered, and the rows of writes that are gone. True if there were any."""
    before = fresh.total_changes
    rows = fresh.execute(
        f"SELECT writes.*, body FROM writes LEFT JOIN texts ON write_id = id WHERE {UNDELIVERED}"
    )
    fresh.executemany("DELETE FROM writes WHERE place = ?", [(r["place"],) for r in rows if not _is_whole(r)])
    while orphans := fresh.execute("PRAGMA foreign_key_check").fetchall():
        for table, rowid, *_ in orphans:
            fresh.execute(f"DELETE FROM {table} WHERE rowid = ?", (rowid,))
    return fresh.total_changes > before


def has_garbled_text(db: sqlite3.Connection) -> bool:
    """SQLite checks how its pages fit together, and not what a row holds."""
    query = f"SELECT body FROM writes LEFT JOIN texts ON write_id = id WHERE {UNDELIVERED}"
    return not all(_is_body(body) for (body,) in db.execute(query))


def _has_tables(db: sqlite3.Connection) -> bool:
    try:
        return bool(db.execute("PRAGMA table_info(writes)").fetchall())
    except sqlite3.Error:
        return False


def _is_whole(row: sqlite3.Row) -> bool:
    try:
        Entry.from_row(row)
        whole = _is_body(row["body"])
    except (ValueError, TypeError):
        whole = False
    if not whole:
        logger.error("write %s of the damaged journal cannot be read", row["id"])
    return whole


def _is_body(text: Any) -> bool:
    try:
        return isinstance(json.loads(text), dict)
    except (ValueError, TypeError):
        return False


def _copy_table(old: sqlite3.Connection, fresh: sqlite3.Connection, table: str, columns: list[str]) -> bool:
    names, failures = ", ".join(columns), list[str]()
    insert = f"INSERT OR IGNORE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})"
    fresh.executemany(
        insert, _rows(old, f"SELECT {names} FROM {table} WHERE rowid >= ? ORDER BY rowid", failures)
    )
    if failures:
        logger.error("part of the damaged journal's table %s cannot be read: %s", table, failures[0])
    return not failures


def _rows(old: sqlite3.Connection, query: str, failures: list[str]) -> Iterator[Any]:
    """After the first failure it goes row by row, and in growing steps over each stretch that cannot be read."""
    start = skipped = 0
    while start + skipped < _LAST_ROWID:
        try:
            row = None
            for row in old.execute(f"{query} LIMIT {1 if failures else -1}", (start + skipped,)):
                yield row
                start, skipped = max(row[0], start + skipped) + 1, 0
            if row is None:
                return
        except sqlite3.Error as error:
            skipped += bool(failures) + skipped // (100 if skipped < 5000 else 4)
            failures.append(without_text(error))
