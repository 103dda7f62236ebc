"""Mnemosyne's database or export. Its `memories` table only repeats the working rows, and is not read."""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import UTC
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources.files import is_database, json_items, open_database, tables_of
from fleetmem.migrate.sources.rows import Fields, Reading, Reason, Row, read_row
from fleetmem.protocol.imports import Form

_TURN = re.compile(r"\[(USER|ASSISTANT)\] +(?=\S)")


def owns(db: sqlite3.Connection) -> bool:
    return "working_memory" in tables_of(db)


def read(path: Path, reading: Reading) -> Iterator[Row]:
    if is_database(path):
        with open_database(path) as db:
            for table in [table for table in _TABLES if table in tables_of(db)]:
                yield from _rows(path, table, db.execute(f"SELECT * FROM {table} ORDER BY rowid"), reading)
        return
    for version in json_items(path, "mnemosyne_export.version"):
        if str(version).strip().partition(".")[0] != "1":
            raise BadInputError(f"{path} has Mnemosyne's export format {version}, and fleetmem reads 1.x.")
    for table in _TABLES:
        yield from _rows(path, table, json_items(path, f"{table}.item"), reading)


def _rows(path: Path, table: str, records: Iterable[object], reading: Reading) -> Iterator[Row]:
    for number, record in enumerate(records, start=1):
        yield read_row(f"{path.name}: {table} row {number}", record, reading, _TABLES[table])


def _made_at(fields: Fields, key: str) -> float | None:
    """Mnemosyne's own times are local, and SQLite's `created_at` is in UTC."""
    return fields.date(key) or fields.date("created_at", UTC)


def _memory(place: str, fields: Fields) -> Row:
    ended = Reason.EXPIRED if fields.has_passed("valid_until") else None
    row = Row(
        place=place,
        id=fields.name("id"),
        content=fields.content("content"),
        at=_made_at(fields, "timestamp"),
        scope=fields.word("scope") or "session",
        importance=fields.fraction("importance"),
        dropped=Reason.SUPERSEDED if fields.name("superseded_by") else ended,
        repeats=tuple(filter(None, map(str.strip, (fields.text("summary_of") or "").split(",")))),
    )
    if turn := _TURN.match(row.content):
        return replace(row, content=row.content[turn.end() :], form=Form.TURN, owner=turn[1].lower())
    return row


def _canonical(place: str, fields: Fields) -> Row:
    body, name = fields.content("body"), fields.text("name")
    return Row(
        place=place,
        # A bare value, such as "Oslo", means nothing without the name of its slot.
        content=f"{name}: {body}" if name and len(body.split()) < 3 else body,
        at=_made_at(fields, "valid_from"),
        dropped=Reason.SUPERSEDED if fields.time("valid_until") else None,
    )


def _triple(place: str, fields: Fields) -> Row:
    subject, predicate, value = map(fields.content, ("subject", "predicate", "object"))
    return Row(
        place=place,
        content=f"{subject} {predicate.replace('_', ' ')} {value}",
        at=_made_at(fields, "valid_from"),
        dropped=Reason.SUPERSEDED if fields.has_passed("valid_until") else None,
    )


_TABLES: dict[str, Callable[[str, Fields], Row]] = {
    "working_memory": _memory,
    "episodic_memory": _memory,
    "canonical_facts": _canonical,
    "triples": _triple,
}
