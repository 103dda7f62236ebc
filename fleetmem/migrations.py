"""Brings a SQLite file up to date from a folder of numbered SQL files.

`user_version` is the oldest format that can read the file, and the table `migrations` lists what was applied.
So a migration that only adds leaves the file readable by older releases. Any other sets `user_version` itself.
"""

import sqlite3
from pathlib import Path


def format_of(db: sqlite3.Connection) -> int:
    """0 for a file that no migration has been applied to."""
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def create(db: sqlite3.Connection, folder: Path) -> None:
    """Applies the first migration, which is recorded as format 1."""
    if format_of(db) == 0:
        _apply(
            db, _files(folder)[0], "PRAGMA user_version = 1", "SELECT user_version FROM pragma_user_version"
        )


def migrate(db: sqlite3.Connection, folder: Path) -> None:
    create(db, folder)
    db.execute("CREATE TABLE IF NOT EXISTS migrations (name TEXT PRIMARY KEY)")
    for file in _files(folder)[1:]:
        is_applied = f"SELECT count(*) FROM migrations WHERE name = '{file.stem}'"
        if not db.execute(is_applied).fetchone()[0]:
            _apply(db, file, f"INSERT INTO migrations VALUES ('{file.stem}')", is_applied)


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("[0-9][0-9][0-9][0-9]_*.sql"))


def _apply(db: sqlite3.Connection, file: Path, record: str, is_applied: str) -> None:
    """One transaction with its record, so a kill leaves it applied whole or not at all."""
    try:
        with db:
            db.executescript(f"BEGIN IMMEDIATE;\n{file.read_text('utf-8')}\n;{record};")
    except sqlite3.DatabaseError:
        if not db.execute(is_applied).fetchone()[0]:  # or else another process has just applied it
            raise
