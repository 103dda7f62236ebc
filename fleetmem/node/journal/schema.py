"""The journal's tables, made by the numbered files in `migrations/`.

A rollback starts an older node on the same file, so a migration only adds: tables, and indexes that are not unique.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import fleetmem.migrations

FORMAT = 1
MIGRATIONS = Path(__file__).with_name("migrations")


def migrate(db: sqlite3.Connection) -> None:
    fleetmem.migrations.migrate(db, MIGRATIONS)


def first_page() -> bytes:
    """A stand-in for a journal's own. It lists the first tables, which start on the same pages in every journal."""
    with closing(sqlite3.connect(":memory:")) as db:
        fleetmem.migrations.create(db, MIGRATIONS)
        page = bytearray(db.serialize()[: db.execute("PRAGMA page_size").fetchone()[0]])
    page[18:20] = b"\2\2"  # it has a write-ahead log
    page[28:32] = bytes(4)  # its length is the file's
    return bytes(page)
