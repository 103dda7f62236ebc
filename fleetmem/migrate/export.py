"""Turns a bank's rows into the lines of an export: one for each current memory, with the values that it replaced."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from typing import Any

from fleetmem.migrate.sources.jsonl import FORMAT
from fleetmem.protocol.imports import BankRow

Line = dict[str, Any]

_TABLES = """
CREATE TABLE rows (id TEXT PRIMARY KEY, at REAL, current INTEGER, row TEXT);
CREATE TABLE replaced (id TEXT PRIMARY KEY);
"""
# A row that was replaced while the bank was being read still says that it is current.
_HEADS = "SELECT row FROM rows WHERE current AND id NOT IN replaced ORDER BY at, rowid"


def lines_of(rows: Iterable[BankRow]) -> Iterator[Line]:
    """Oldest first. The rows wait in a scratch database, since a chain's links may lie anywhere among them."""
    with closing(sqlite3.connect("")) as db:
        db.executescript(_TABLES)
        for row in rows:
            values = (row.id, row.at, row.current, row.model_dump_json())
            db.execute("INSERT OR REPLACE INTO rows VALUES (?, ?, ?, ?)", values)
            db.executemany("INSERT OR IGNORE INTO replaced VALUES (?)", [(old,) for old in row.supersedes])
        for (text,) in db.execute(_HEADS):
            head = BankRow.model_validate_json(text)
            optional = {
                "owner": head.owner,
                "valid_until": head.valid_until and _time(head.valid_until),
                "history": [_version(older) for older in _history(db, head)],
            }
            yield _version(head) | {"layer": head.layer} | _given(optional) | {"format": FORMAT}


def _history(db: sqlite3.Connection, head: BankRow) -> list[BankRow]:
    """Newest first. Where one value replaced several, their chains are laid end to end by date."""
    found = {head.id: head}
    wanted = list(head.supersedes)
    while wanted:
        row_id = wanted.pop(0)
        stored = db.execute("SELECT row FROM rows WHERE id = ?", (row_id,)).fetchone()
        if stored and row_id not in found:
            found[row_id] = BankRow.model_validate_json(stored[0])
            wanted += found[row_id].supersedes
    older = list(found.values())[1:]
    branches = any(len(row.supersedes) > 1 for row in found.values())
    return sorted(older, key=lambda row: -row.at) if branches else older


def _version(row: BankRow) -> Line:
    optional = {"tags": row.tags, "fields": row.fields}
    return {"content": row.content, "created_at": _time(row.at)} | _given(optional)


def _given(values: Line) -> Line:
    return {key: value for key, value in values.items() if value}


def _time(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).isoformat(timespec="seconds")
