"""Every row of a migration and what becomes of it, in a scratch database, so that a source may be of any size."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from pydantic import ValidationError

from fleetmem.migrate.selection import Filter, import_key, sameness, wording
from fleetmem.migrate.sources.rows import BadRowError, Reason, Row
from fleetmem.protocol.imports import BankRow, Fate, Form, Imported, ImportFate

_PAGE_ROWS = 512
_PAGE_BYTES = 2**19  # the node reads a request of twice that
_TABLES = """
CREATE TABLE rows (
    seq INTEGER PRIMARY KEY, source INTEGER, place TEXT, id TEXT, replaces TEXT, at REAL, dated INTEGER, form TEXT,
    sameness TEXT, wording TEXT, key TEXT, excerpt TEXT, memory TEXT, dropped TEXT, detail TEXT, fate TEXT, result TEXT
);
CREATE INDEX by_id ON rows (source, id);
CREATE INDEX by_replaces ON rows (source, replaces);
CREATE INDEX by_sameness ON rows (sameness);
CREATE INDEX by_key ON rows (key);
CREATE INDEX by_date ON rows (at, seq);
CREATE TABLE repeats (seq INTEGER, source INTEGER, id TEXT);
CREATE TABLE bank (wording TEXT, at REAL, current INTEGER);
CREATE INDEX bank_by_wording ON bank (wording);
CREATE TABLE stamps (key TEXT PRIMARY KEY);
"""
_SIFTING = (
    """UPDATE rows SET dropped = 'superseded', detail = 'by ' || newer.place FROM rows AS newer
    WHERE newer.source = rows.source AND newer.replaces = rows.id AND newer.seq != rows.seq
      AND coalesce(rows.dropped, 'archived') IN ('archived', 'filtered')""",
    # A summary goes if all that it sums up is here, unless the filter took all of that and left the summary.
    """UPDATE rows SET dropped = 'duplicate', detail = 'it repeats ' || summed.place FROM (
        SELECT repeats.seq, min(original.place) AS place FROM repeats
        LEFT JOIN rows AS original USING (source, id) GROUP BY repeats.seq
        HAVING count(original.seq) = count(*) AND NOT min(original.dropped IS 'filtered')
           AND NOT max(original.seq = repeats.seq)
    ) AS summed WHERE summed.seq = rows.seq AND dropped IS NULL""",
    # The newest copy stays: an older one would lose to whatever contradicted it in between.
    """UPDATE rows SET dropped = 'duplicate', detail = 'of ' || copies.newest FROM (
        SELECT seq, row_number() OVER alike AS rank, first_value(place) OVER alike AS newest
        FROM rows WHERE dropped IS NULL WINDOW alike AS (PARTITION BY sameness ORDER BY at DESC, seq DESC)
    ) AS copies WHERE copies.seq = rows.seq AND rank > 1""",
)
# A fact that the bank has from an earlier date is still sent, for the same reason.
_IN_BANK = """
UPDATE rows SET dropped = 'already_stored', detail = '' WHERE dropped IS NULL AND fate IS NOT 'waiting' AND (
    key IN stamps OR EXISTS (
        SELECT 1 FROM bank WHERE bank.wording = rows.wording
        AND (bank.at >= CAST(rows.at AS INTEGER) OR NOT dated OR current AND form = 'verbatim')))
"""


class Result(StrEnum):
    """What became of a row that was kept."""

    STORED = "stored"
    KNOWN = "known"  # the model found nothing new in it
    PARKED = "parked"
    WAITING = "waiting"
    MISSING = "missing"  # neither in the bank nor on its way there


@dataclass(frozen=True)
class Remark:
    place: str
    reason: str
    detail: str
    excerpt: str


class Spool:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # SQLite's own temporary file, which is unlinked as soon as it is made
        self._db.executescript(_TABLES)
        self._sources = 0

    def close(self) -> None:
        self._db.close()

    def add(self, rows: Iterable[tuple[Row, float]], wanted: Filter, now: float) -> None:
        """One source's rows, each with the date that stands in if it has none."""
        self._sources += 1
        for row, fallback in rows:
            at = min(fallback if row.at is None else row.at, now)
            dropped, detail, memory = row.dropped, row.detail, None
            if not dropped and (objection := wanted.objection(row)):
                dropped, detail = Reason.FILTERED, objection
            try:
                memory = None if dropped else _wire(row, at)
            except BadRowError as error:
                dropped, detail = Reason.BAD_ROW, str(error)
            known_by = (self._sources, _escaped(row.place), row.id, row.replaces)
            compared_by = (at, row.at is not None, row.form, sameness(row), wording(row.content))
            excerpt = " ".join(row.content[:80].split())
            seq = self._db.execute(
                "INSERT INTO rows VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL)",
                (*known_by, *compared_by, import_key(row), excerpt, memory, dropped, _escaped(detail)),
            ).lastrowid
            repeats = [(seq, self._sources, original) for original in row.repeats]
            self._db.executemany("INSERT INTO repeats VALUES (?, ?, ?)", repeats)

    def sift(self) -> None:
        """Drop what other rows supersede or repeat."""
        for statement in _SIFTING:
            self._db.execute(statement)

    def see_bank(self, rows: Iterable[BankRow]) -> int:
        """Returns how many current memories it holds."""
        self._db.execute("DELETE FROM bank")
        self._db.execute("DELETE FROM stamps")
        for row in rows:
            self._db.execute("INSERT INTO bank VALUES (?, ?, ?)", (wording(row.content), row.at, row.current))
            stamps = [(key,) for key in row.import_keys]
            self._db.executemany("INSERT OR IGNORE INTO stamps VALUES (?)", stamps)
        return int(self._db.execute("SELECT count(*) FROM bank WHERE current").fetchone()[0])

    def see_fates(self, keys: Iterable[str], fates: Mapping[str, ImportFate]) -> None:
        told = {key: (f.fate, f"write {f.write_id}: {f.reason or f.fate}") for key, f in fates.items()}
        self._db.executemany(
            "UPDATE rows SET fate = ?, detail = ? WHERE key = ? AND dropped IS NULL",
            [(*told.get(key, (None, "")), key) for key in keys],
        )

    def drop_known(self, *, again: bool) -> None:
        """Drop what an earlier run has dealt with. What still waits in the journal is this run's to see through."""
        self._db.execute(_IN_BANK)
        ended = [Fate.PARKED] if again else [Fate.PARKED, Fate.STORED, Fate.KNOWN, Fate.DROPPED]
        self._db.execute(
            "UPDATE rows SET dropped = 'imported_before'"
            " WHERE dropped IS NULL AND fate IN (SELECT value FROM json_each(?))",
            (json.dumps(ended),),
        )

    def settle(self) -> None:
        """Only the bank itself shows that a memory is stored."""
        self._db.execute(
            "UPDATE rows SET result = CASE WHEN key IN stamps AND fate IS NOT 'waiting' THEN 'stored'"
            " WHEN fate IN ('known', 'parked', 'waiting') THEN fate ELSE 'missing' END WHERE dropped IS NULL"
        )

    def key_pages(self) -> Iterator[list[str]]:
        last = 0
        query = "SELECT seq, key FROM rows WHERE seq > ? AND dropped IS NULL ORDER BY seq LIMIT ?"
        while page := self._db.execute(query, (last, _PAGE_ROWS)).fetchall():
            last = page[-1][0]
            yield [key for _, key in page]

    def to_send(self) -> Iterator[list[Imported]]:
        """Oldest first."""
        page: list[Imported] = []
        size = 0
        query = "SELECT memory FROM rows WHERE dropped IS NULL AND fate IS NOT 'waiting' ORDER BY at, seq"
        for (memory,) in self._db.execute(query):
            if page and (len(page) == _PAGE_ROWS or size + len(memory) > _PAGE_BYTES):
                yield page
                page, size = [], 0
            page.append(Imported.model_validate_json(memory))
            size += len(memory)
        if page:
            yield page

    @property
    def kept(self) -> int:
        return sum(self.kept_by_form().values())

    @property
    def undated(self) -> int:
        return sum(self._count("form", "dropped IS NULL AND NOT dated").values())

    def dropped(self) -> dict[str, int]:
        return self._count("dropped", "dropped NOT NULL")

    def results(self) -> dict[str, int]:
        return self._count("result", "result NOT NULL")

    def kept_by_form(self) -> dict[Form, int]:
        return {Form(form): count for form, count in self._count("form", "dropped IS NULL").items()}

    def remarks(self, reasons: Iterable[Reason | Result]) -> Iterator[Remark]:
        query = (
            "SELECT place, coalesce(dropped, result) AS reason, detail, excerpt FROM rows"
            " WHERE reason IN (SELECT value FROM json_each(?)) ORDER BY seq"
        )
        return (Remark(*row) for row in self._db.execute(query, (json.dumps(list(reasons)),)))

    def has_any_key(self, keys: Iterable[str]) -> bool:
        query = "SELECT 1 FROM rows WHERE key IN (SELECT value FROM json_each(?))"
        return self._db.execute(query, (json.dumps(list(keys)),)).fetchone() is not None

    def _count(self, column: str, condition: str) -> dict[str, int]:
        return dict(self._db.execute(f"SELECT {column}, count(*) FROM rows WHERE {condition} GROUP BY 1"))


def _wire(row: Row, at: float) -> str:
    names = ("content", "form", "layer", "owner", "valid_until", "tags", "fields", "history")
    try:
        memory = Imported(key=import_key(row), at=at, **{name: getattr(row, name) for name in names})
    except ValidationError as error:
        raise BadRowError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None
    text = json.dumps(memory.model_dump(mode="json"))  # as long as it will be in a request
    if len(text) > _PAGE_BYTES:
        raise BadRowError("it is too long, with its history")
    return text


def _escaped(text: str) -> str:
    """A file's name, or a key in it, may hold bytes that are not UTF-8."""
    return text.encode(errors="backslashreplace").decode()
