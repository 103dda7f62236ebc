"""The journal's SQLite file: opening it, transactions, and noticing that it is lost or damaged.

Calls are synchronous. A commit takes about a millisecond, and no other task can run in the middle of a decision.
"""

import asyncio
import logging
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from fleetmem.errors import FleetmemError
from fleetmem.host.sqlite_files import open_database, without_text
from fleetmem.migrations import format_of
from fleetmem.node.journal import recovery, salvage, schema, watermark
from fleetmem.node.journal.entries import Entry
from fleetmem.node.journal.recovery import LossRecords

FORMAT = schema.FORMAT
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
_HIGHEST_FORMAT = 2**16  # a number beyond it is an overwritten header, and no later release
_SIZE = ("page_count", "freelist_count", "page_size")
_LOCK_TIMEOUT_MS = 250  # a lock that someone else holds must fail the write, not stall the gate
_reader: ContextVar[sqlite3.Connection | None] = ContextVar("reader", default=None)
logger = logging.getLogger(__name__)

T = TypeVar("T")


class JournalError(FleetmemError):
    """The journal could not be read or written. The transaction changed nothing."""


class JournalReplacedError(JournalError):
    """The journal was damaged, and a new one now stands in its place."""


class _Stamp(NamedTuple):
    inode: int
    size: int
    modified: int


class Database:
    def __init__(self, path: Path, *, existed: bool = False) -> None:
        """`existed` says that something else proves that this is no first start."""
        self.path = path
        self.losses = LossRecords(path)
        self.erasing_since: float | None = None
        self.on_commit: Callable[[], None] = lambda: None
        with self._errors("cannot open "):
            recovery.finish_swap(path)
            self._mark = mark = watermark.read(path)
            traces = (path, Path(f"{path}-wal"), watermark.file_of(path))
            if not existed and not any(trace.exists() for trace in traces):
                recovery.create(path)
            if cause := _fault_in(path):
                recovery.rebuild(path, cause, mark)
            self._open(None if cause else mark)
        self.flush_erased()  # in case the last node was stopped before it could

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """On disk when the block ends."""
        with self._errors():
            if reader := _reader.get():
                yield reader
                return
            self._check_files()
            db, changes = self._connection, self._connection.total_changes
            try:
                with db:
                    yield db
            except sqlite3.Error as error:
                if not is_damage(error):
                    self._accept_growth()
                    raise
                self._replace(f"was damaged ({without_text(error)})")
                raise JournalReplacedError(f"{self.path} was damaged, and has been set aside") from None
            if db.total_changes != changes:
                self._note_progress()
                self.on_commit()

    async def in_thread(self, read: Callable[[], T]) -> T:
        """For a read that grows with the journal. It sees one moment, on a connection that cannot write."""

        def run() -> T:
            with self._errors(), closing(connect(self.path, "ro")) as reader:
                reader.execute("BEGIN")
                _reader.set(reader)
                return read()

        self.tend()
        return await asyncio.to_thread(run)

    def rows(self, query: str, *parameters: Any) -> list[sqlite3.Row]:
        with self.transaction() as db:
            return db.execute(query, parameters).fetchall()

    def value(self, query: str, *parameters: Any) -> Any:
        rows = self.rows(query, *parameters)
        return rows[0][0] if rows else None

    def entries(self, condition: str, *parameters: Any) -> list[Entry]:
        rows = self.rows(f"SELECT * FROM writes WHERE {condition}", *parameters)
        return [Entry.from_row(row) for row in rows]

    def note(self, key: str) -> str | None:
        value: str | None = self.value("SELECT value FROM notes WHERE key = ?", key)
        return value

    def set_note(self, key: str, value: str) -> None:
        self.rows("INSERT OR REPLACE INTO notes VALUES (?, ?)", key, value)

    @property
    def id(self) -> str:
        return str(self.note("id"))

    @property
    def position(self) -> int:
        """The number of the latest change to the bank."""
        return int(self.value("SELECT seq FROM sqlite_sequence WHERE name = 'changes'") or 0)

    @property
    def size(self) -> int:
        """Bytes in use: pruning frees pages, though the file keeps its length."""
        with self.transaction() as db:
            pages, free, length = (db.execute(f"PRAGMA {name}").fetchone()[0] for name in _SIZE)
        return int((pages - free) * length)

    def set_aside(self) -> list[Path]:
        return self.losses.damaged_files()

    def flush_erased(self) -> None:
        """Erased text stays in the write-ahead log until that is emptied. A reader prevents that; `tend` retries."""
        first_try, self.erasing_since = self.erasing_since is None, self.erasing_since or time.time()
        try:
            with self.transaction() as db:
                db.execute("PRAGMA busy_timeout = 0")
                try:
                    blocked = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
                finally:
                    db.execute(f"PRAGMA busy_timeout = {_LOCK_TIMEOUT_MS}")
        except JournalError as error:
            if first_try:
                logger.error("cannot empty the write-ahead log yet: %s", error)
            return
        if not blocked:
            self.erasing_since, self._stamps = None, _stamps(self.path)

    def tend(self) -> None:
        """What cannot wait for the next write."""
        with self._errors():
            self._check_files()
        if self.erasing_since:
            self.flush_erased()

    def close(self) -> None:
        """A file that was deleted under the node can be saved until now, and no longer."""
        try:
            self.tend()
        except JournalError as error:
            logger.error("%s", error)
        self._connection.close()

    @contextmanager
    def _errors(self, prefix: str = "") -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise JournalError(f"{prefix}{self.path}: {without_text(error)}") from None

    def _open(self, mark: watermark.Watermark | None = None) -> None:
        db = connect(self.path, "rw")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "secure_delete = ON", "foreign_keys = ON"):
            db.execute(f"PRAGMA {pragma}")
        db.execute("PRAGMA temp_store = MEMORY")
        db.execute(
            "PRAGMA recursive_triggers = ON"
        )  # or a row that REPLACE removes would stay in the replica
        schema.migrate(db)
        watermark.start_counting(db)
        self._connection, self._stamps = db, _stamps(self.path)
        if mark:
            recovery.catch_up(self.path, db, mark)
        self._note_progress(sync=True)

    def _accept_growth(self) -> None:
        """Anything else was not this transaction's doing, and is left for `_check_files` to find."""
        now = _stamps(self.path)
        if all(
            new.inode == old.inode and new.size >= old.size
            for old, new in zip(self._stamps, now, strict=True)
        ):
            self._stamps = now

    def _note_progress(self, *, sync: bool = False) -> None:
        self._accept_growth()
        try:
            self._mark = watermark.measure(self._connection, self._mark)
            watermark.write(self.path, self._mark, sync=sync)
        except (sqlite3.Error, OSError) as error:  # the commit stands, so its caller hears of no failure
            logger.error("cannot write %s: %s", watermark.file_of(self.path), error)

    def _check_files(self) -> None:
        """SQLite would go on committing to a file that is deleted, and answer from its cache for one that is cut."""
        now = _stamps(self.path)
        if now == self._stamps or self._connection.in_transaction:
            return
        (file, log), (old_file, old_log) = now, self._stamps
        if file.inode != old_file.inode:
            cause: str | None = "was replaced by another file" if file.inode else "was deleted"
        elif log.inode != old_log.inode:
            cause = "lost its write-ahead log"
        else:  # another program's checkpoint or commit is no fault
            cause = _fault_in(self.path, self._mark)
        if cause:
            self._replace(f"{cause} while the node ran")
        else:
            self._stamps = now
            watermark.start_counting(self._connection)

    def _replace(self, cause: str) -> None:
        old = self._connection
        recovery.rebuild(self.path, cause, self._mark, old)
        self._open()
        old.close()  # only now: before its files were moved, this would have folded the log into the damage


def connect(path: Path, mode: str) -> sqlite3.Connection:
    connection = open_database(path, mode, timeout=_LOCK_TIMEOUT_MS / 1000)
    connection.row_factory = sqlite3.Row
    return connection


def _stamps(path: Path) -> tuple[_Stamp, _Stamp]:
    """By name, because closing any descriptor of the file would drop SQLite's locks."""

    def stamp(name: str) -> _Stamp:
        try:
            found = os.stat(name)
        except FileNotFoundError:
            return _Stamp(0, 0, 0)
        return _Stamp(found.st_ino, found.st_size, found.st_mtime_ns)

    return stamp(str(path)), stamp(f"{path}-wal")


def _fault_in(path: Path, mark: watermark.Watermark | None = None) -> str | None:
    """What is wrong with the files as they lie on disk. It changes nothing in them."""
    if not path.exists():
        return "was deleted"
    if not path.stat().st_size:
        return "was cut to 0 bytes"
    try:
        with closing(connect(path, "ro")) as db:
            if not 0 < (found := format_of(db)) < _HIGHEST_FORMAT:
                return "was damaged (its header names no format)"
            if found > FORMAT:
                raise JournalError(f"{path} has format {found}, from a newer fleetmem. Upgrade this one.")
            finding = db.execute("PRAGMA quick_check(1)").fetchone()[0]
            if finding == "ok" and salvage.has_garbled_text(db):
                finding = "the text of an undelivered write is garbled"
            if finding == "ok" and mark and mark.is_ahead_of(watermark.sequences(db)):
                return "was set back"
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        finding = without_text(error)
    return None if finding == "ok" else f"was damaged ({finding.splitlines()[-1]})"


def is_damage(error: sqlite3.Error) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    return (
        code & 0xFF in _DAMAGE
        or code == sqlite3.SQLITE_IOERR_SHORT_READ
        or str(error).startswith(("unsupported file format", "Could not decode to UTF-8"))
    )
