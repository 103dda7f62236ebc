"""Runtime Memory's database, or the JSON of `mem export`."""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import UTC
from pathlib import Path

from fleetmem.migrate.sources.files import is_database, json_records, open_database, tables_of
from fleetmem.migrate.sources.rows import Fields, Reading, Reason, Row, read_row

_MOST_EXPORTED = 1000


def owns(db: sqlite3.Connection) -> bool:
    columns = {row["name"] for row in db.execute("PRAGMA table_info(memories)")}
    return "memories" in tables_of(db) and {"category", "archived"} <= columns  # a view might never end


def read(path: Path, reading: Reading) -> Iterator[Row]:
    if is_database(path):
        with open_database(path) as db:
            yield from _rows(path, db.execute("SELECT * FROM memories ORDER BY rowid"), reading)
        return
    count = 0
    for row in _rows(path, json_records(path), reading):
        count += 1
        yield row
    if count == _MOST_EXPORTED:
        reading.warn(
            f"{path} holds {count:,} memories, which is where `mem export` stops, so older ones may be missing. "
            "Import the database instead: ~/.runtime-memory/memories.db."
        )


def _rows(path: Path, records: Iterable[object], reading: Reading) -> Iterator[Row]:
    for number, record in enumerate(records, start=1):
        yield read_row(f"{path.name}: row {number}", record, reading, _memory)


def _memory(place: str, fields: Fields) -> Row:
    return Row(
        place=place,
        id=fields.name("id"),
        content=fields.content("content"),
        at=fields.date("created_at", UTC),
        scope=fields.word("scope"),
        importance=fields.fraction("importance"),
        project=fields.text("project"),
        source_tags=fields.tags(),
        dropped=Reason.ARCHIVED if fields.flag("archived") else None,
        replaces=fields.name("supersedes"),
    )
