"""A host's archive of evicted entries: one SQLite file, and one transaction at a time."""

import contextlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import astuple, fields
from pathlib import Path

from fleetmem.host.archive.memory_files import Cause, Held
from fleetmem.host.archive.rules import ArchiveEntry, EntryState
from fleetmem.host.call import HostError
from fleetmem.host.layout import expand

FORMAT = 1
_SCHEMA = (
    "CREATE TABLE entries (id TEXT PRIMARY KEY, agent TEXT NOT NULL, file TEXT NOT NULL, text TEXT NOT NULL,"
    " fingerprint TEXT NOT NULL, cause TEXT NOT NULL, since REAL NOT NULL, gone_at REAL NOT NULL,"
    " state TEXT NOT NULL, reason TEXT NOT NULL, promoted_at REAL, by_user INTEGER NOT NULL)",
    "CREATE INDEX entries_by_state ON entries (agent, state)",
    # The memory files as they were last seen.
    "CREATE TABLE held (agent TEXT, home TEXT, file TEXT, text TEXT, since REAL, doomed_to TEXT, doomed_at REAL)",
    # The hook's notes that are taken in, and perhaps not yet deleted.
    "CREATE TABLE taken (agent TEXT, note TEXT)",
    f"PRAGMA user_version = {FORMAT}",
)
_COLUMNS = [field.name for field in fields(ArchiveEntry)]

Files = dict[str, dict[str, Held]]  # by file, then by text


class Archive:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._db = database

    def entries(self, agent: str | None = None, state: EntryState | None = None) -> list[ArchiveEntry]:
        """Oldest first."""
        rows = self._db.execute(
            "SELECT * FROM entries WHERE (:agent IS NULL OR agent = :agent) AND (:state IS NULL OR state = :state)"
            " ORDER BY gone_at, rowid",
            {"agent": agent, "state": state},
        )
        return [
            ArchiveEntry(**{**row, "cause": Cause(row["cause"]), "state": EntryState(row["state"])})
            for row in rows
        ]

    def counts(self, agent: str) -> dict[str, int]:
        """By state."""
        rows = self._db.execute(
            "SELECT state, count(*) FROM entries WHERE agent = ? GROUP BY state", (agent,)
        )
        return dict(rows.fetchall())

    def put(self, entry: ArchiveEntry) -> None:
        marks, changes = ", ".join("?" * len(_COLUMNS)), ", ".join(f"{c} = excluded.{c}" for c in _COLUMNS)
        self._db.execute(
            f"INSERT INTO entries VALUES ({marks}) ON CONFLICT (id) DO UPDATE SET {changes}", astuple(entry)
        )

    def held(self, agent: str, home: str) -> Files:
        """Nothing for a new home, since the old one's entries were not evicted."""
        files: Files = {}
        for row in self._db.execute("SELECT * FROM held WHERE agent = ? AND home = ?", (agent, home)):
            cause = Cause(row["doomed_to"]) if row["doomed_to"] else None
            files.setdefault(row["file"], {})[row["text"]] = Held(row["since"], cause, row["doomed_at"])
        return files

    def hold(self, agent: str, home: str, files: Mapping[str, Mapping[str, Held]]) -> None:
        self._db.execute("DELETE FROM held WHERE agent = ?", (agent,))
        rows = [(agent, home, f, text, *astuple(known)) for f in files for text, known in files[f].items()]
        self._db.executemany("INSERT INTO held VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def remove_agent(self, agent: str) -> None:
        for table in ("entries", "held", "taken"):
            self._db.execute(f"DELETE FROM {table} WHERE agent = ?", (agent,))

    def taken(self, agent: str) -> set[str]:
        return {row["note"] for row in self._db.execute("SELECT note FROM taken WHERE agent = ?", (agent,))}

    def take(self, agent: str, notes: Iterable[str]) -> None:
        self._db.execute("DELETE FROM taken WHERE agent = ?", (agent,))
        self._db.executemany("INSERT INTO taken VALUES (?, ?)", [(agent, note) for note in notes])


def archive_file(root: str) -> Path:
    return expand(root) / "archive.db"


@contextlib.contextmanager
def opened(root: str, *, create: bool = False) -> Iterator[Archive]:
    """What the block changes is on the disk once it has ended well. A missing archive reads as empty."""
    file = archive_file(root)
    if create:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.close(os.open(file, os.O_CREAT | os.O_EXCL, 0o600))
    try:
        place = file if file.exists() else ":memory:"
        with contextlib.closing(sqlite3.connect(place, timeout=30, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            database.execute("PRAGMA synchronous = EXTRA")
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise HostError(f"{file} is from a newer fleetmem. Upgrade this one.")
            for statement in () if version else _SCHEMA:
                database.execute(statement)
            yield Archive(database)
            database.execute("COMMIT")
    except sqlite3.Error as error:
        raise HostError(f"cannot use {file}: {error}.") from None
