"""The journal's SQLite file: opening it, transactions, and carrying on when it is damaged.

Calls are synchronous. A commit takes about a millisecond, and no other task can run in the middle of a decision.
"""

import logging
import os
import sqlite3
import time
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fleetmem.errors import FleetmemError
from fleetmem.host import durable
from fleetmem.node.journal import schema

FORMAT = schema.FORMAT
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
logger = logging.getLogger(__name__)


class JournalError(FleetmemError):
    """The journal could not be read or written. The transaction changed nothing."""


class JournalReplacedError(JournalError):
    """The journal was damaged, and a new one now stands in its place."""


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection = _connect(path)
        try:
            self._prepare()
            (finding,) = self._connection.execute("PRAGMA quick_check(1)").fetchone()
            if finding == "ok":
                self._migrate()
        except sqlite3.Error as error:
            if not _is_damage(error):
                raise JournalError(f"cannot open {path}: {error}") from error
            finding = str(error)
        if finding != "ok":
            self._replace(finding)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """On disk when the block ends."""
        try:
            with self._connection:
                yield self._connection
        except sqlite3.Error as error:
            if not _is_damage(error):
                raise JournalError(f"{self.path}: {error}") from error
            self._replace(str(error))
            raise JournalReplacedError(f"{self.path} was damaged, and has been set aside") from error

    def rows(self, query: str, *parameters: Any) -> list[sqlite3.Row]:
        with self.transaction() as db:
            return db.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: Any) -> Any:
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def note(self, key: str) -> str | None:
        value: str | None = self.value("SELECT value FROM notes WHERE key = ?", key)
        return value

    def set_note(self, key: str, value: str) -> None:
        self.rows("INSERT OR REPLACE INTO notes VALUES (?, ?)", key, value)

    @property
    def id(self) -> str:
        return str(self.note("id"))

    @property
    def size(self) -> int:
        """Bytes in use: pruning frees pages, though the file keeps its length."""
        pages = self.value("PRAGMA page_count") - self.value("PRAGMA freelist_count")
        return int(pages * self.value("PRAGMA page_size"))

    def set_aside(self) -> list[Path]:
        return sorted(self.path.parent.glob(f"{self.path.name}.damaged-*Z"))

    def flush_erased(self) -> None:
        """Erased text stays in the write-ahead log until that is emptied."""
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._connection.close()

    def _prepare(self) -> None:
        db = self._connection
        if (found := schema.format_of(db)) > FORMAT:
            raise JournalError(f"{self.path} has format {found}, from a newer fleetmem. Upgrade this one.")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "foreign_keys = ON"):
            db.execute(f"PRAGMA {pragma}")

    def _migrate(self) -> None:
        schema.migrate(self._connection)
        durable.sync(self.path.parent)

    def _replace(self, finding: str) -> None:
        stamp = time.strftime("%Y%m%dT%H%M%S", time.gmtime())
        damaged = self.path.with_name(f"{self.path.name}.damaged-{stamp}-{uuid.uuid4().hex[:4]}Z")
        # Moved before closing, which would fold the log into the damaged file or delete it.
        for suffix in ("-wal", "-shm", ""):
            if os.path.exists(f"{self.path}{suffix}"):
                os.rename(f"{self.path}{suffix}", f"{damaged}{suffix}")
        self._connection.close()
        self._connection = _connect(self.path)
        self._prepare()
        self._migrate()
        saved = _salvage(damaged, self._connection)
        logger.error(
            "the journal is damaged (%s): kept as %s; %d undelivered writes saved", finding, damaged, saved
        )


def _connect(path: Path) -> sqlite3.Connection:
    # No waiting: a lock that someone else holds must fail the write at once, not stall the gate.
    connection = sqlite3.connect(path, timeout=0.25)
    connection.row_factory = sqlite3.Row
    return connection


def _is_damage(error: sqlite3.Error) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def _salvage(damaged: Path, fresh: sqlite3.Connection) -> int:
    """Copy the undelivered writes that can still be read, row by row, since any one may be unreadable."""
    saved = 0
    with closing(sqlite3.connect(f"{damaged.absolute().as_uri()}?mode=ro", uri=True)) as old, fresh:
        old.row_factory = sqlite3.Row
        for place in _places(old):
            try:
                write = old.execute("SELECT * FROM writes WHERE place = ?", (place,)).fetchone()
                if write is None:
                    raise sqlite3.DatabaseError("only an index still names it")
                text = old.execute("SELECT * FROM texts WHERE write_id = ?", (write[1],)).fetchone()
            except sqlite3.Error as error:
                logger.error("write %d of the damaged journal cannot be read: %s", place, error)
                continue
            if text is not None:
                for table, row in (("writes", dict(write)), ("texts", dict(text))):
                    known = [
                        c["name"] for c in fresh.execute(f"PRAGMA table_info({table})") if c["name"] in row
                    ]
                    fresh.execute(
                        f"INSERT INTO {table} ({', '.join(known)}) VALUES (:{', :'.join(known)})", row
                    )
                saved += 1
    return saved


def _places(old: sqlite3.Connection) -> list[int]:
    places: set[int] = set()
    # The table, and then its indexes: they lie on different pages.
    for source in (
        "writes NOT INDEXED WHERE state IN ('queued', 'delivering', 'parked')",
        "writes INDEXED BY writes_waiting WHERE state IN ('queued', 'delivering')",
        "writes INDEXED BY writes_parked WHERE state = 'parked'",
    ):
        try:
            places.update(place for (place,) in old.execute(f"SELECT place FROM {source}"))
        except sqlite3.Error as error:
            logger.error("part of the damaged journal cannot be read: %s", error)
    return sorted(places)
