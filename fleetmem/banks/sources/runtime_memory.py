"""Runtime Memory's database, or the JSON of `mem export`."""

from collections.abc import Iterable, Iterator
from datetime import UTC
from pathlib import Path

from fleetmem.banks.sources.files import is_database, json_items, open_database
from fleetmem.banks.sources.rows import Fields, Reading, Reason, Row, read_row


def read(path: Path, reading: Reading) -> Iterator[Row]:
    if is_database(path):
        with open_database(path) as db:
            yield from _rows(path, db.execute("SELECT * FROM memories ORDER BY rowid"), reading)
    else:
        yield from _rows(path, json_items(path, "item"), reading)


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
        dropped=Reason.ARCHIVED if fields.flag("archived") else None,
        replaces=fields.name("supersedes"),
    )
