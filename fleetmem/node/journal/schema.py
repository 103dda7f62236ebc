"""The journal's tables, made by the numbered files in `migrations/`.

A rollback starts an older node on the same file, so a migration only adds: tables, and indexes that are not unique.
SQLite's `user_version` is therefore the oldest format that can read the file, and a table lists what was applied.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

FORMAT = 1
MIGRATIONS = Path(__file__).with_name("migrations")


def format_of(db: sqlite3.Connection) -> int:
    """0 for a file that holds no journal."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def migrate(db: sqlite3.Connection) -> None:
    """Each migration is one transaction with its record, so a kill leaves it applied whole or not at all."""
    first, *later = sorted(MIGRATIONS.glob("[0-9][0-9][0-9][0-9]_*.sql"))
    if format_of(db) == 0:
        _apply(db, first, f"PRAGMA user_version = {FORMAT}")
    db.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
    applied = {name for (name,) in db.execute("SELECT name FROM migrations")}
    for migration in later:
        if migration.stem not in applied:
            _apply(db, migration, f"INSERT INTO migrations VALUES ('{migration.stem}')")


def _apply(db: sqlite3.Connection, migration: Path, record: str) -> None:
    with db:
        db.executescript(f"BEGIN IMMEDIATE;\n{migration.read_text('utf-8')}\n;{record};")


def first_page() -> bytes:
    """A stand-in for a journal's own. It lists the first tables, which start on the same pages in every journal."""
    with closing(sqlite3.connect(":memory:")) as db:
        _apply(db, min(MIGRATIONS.glob("*.sql")), f"PRAGMA user_version = {FORMAT}")
        page = bytearray(db.serialize()[: db.execute("PRAGMA page_size").fetchone()[0]])
    page[18:20] = b"\2\2"  # it has a write-ahead log
    page[28:32] = bytes(4)  # its length is the file's
    return bytes(page)
