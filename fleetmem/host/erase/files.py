"""Counts a text in files, and rewrites them without it. No link is followed."""

import os
import re
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.erase.needle import Needle
from fleetmem.host.sqlite_files import open_database, quoted, without_text

_SIDE_FILE = re.compile(r"-(wal|shm|journal)$")
# Programs go by these columns' values. One that holds the text is left, and reported.
_STRUCTURE = re.compile(r"(^|_)(id|role|source|state|agent|home|file|cause)$")


def files_under(top: Path, skipped: Collection[Path] = ()) -> Iterator[Path]:
    if top.is_file():
        yield top
    for entry in sorted(top.iterdir()) if top.is_dir() else ():
        if entry not in skipped and not entry.is_symlink():
            with suppress(FileNotFoundError):  # its owner has just removed it
                yield from files_under(entry, skipped)


def count(file: Path, needle: Needle) -> int:
    return search(file, needle) or 0


def search(file: Path, needle: Needle) -> int | None:
    """None for a database whose bytes show nothing, and whose rows cannot be read.

    Never in the process that has the file open as a database, which would lose its locks.
    """
    try:
        with file.open("rb") as stream:
            found = needle.count_in(stream)
        return found or (_count_in_cells(file, needle) if is_database(file) else 0)
    except FileNotFoundError:
        return 0


def is_database(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(16) == b"SQLite format 3\0"


def scrub(file: Path, needle: Needle) -> None:
    """A binary file of an unknown kind is left as it is."""
    database = Path(_SIDE_FILE.sub("", str(file)))
    with suppress(FileNotFoundError):
        if database.exists() and is_database(database):
            _scrub_database(database, needle)
        elif b"\0" in (content := file.read_bytes()):
            return
        elif ".log" in file.suffixes or file.suffix == ".jsonl":
            with file.open("r+b") as stream:  # in place, since its writer goes on appending
                stream.write(needle.erased_bytes(content, keep_length=True))
            durable.sync(file)
        else:
            replace(file, needle.erased_bytes(content))


def replace(file: Path, content: bytes) -> None:
    """Whole or not at all, with the same owner and mode."""
    before, partial = file.stat(), file.with_name(f".{file.name}.partial")
    partial.unlink(missing_ok=True)
    with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
        stream.write(content)
        if before.st_uid != os.getuid():
            os.fchown(stream.fileno(), before.st_uid, before.st_gid)
        os.fchmod(stream.fileno(), before.st_mode)
    durable.sync(partial)
    durable.rename(partial, file)


def _count_in_cells(file: Path, needle: Needle) -> int | None:
    """A long text lies in several pages, and a page may end in the middle of what is looked for."""
    # With no log beside it, a reader would make one: in a sealed snapshot, or where its owner could not use it.
    immutable = not Path(f"{file}-wal").exists()
    for _ in range(3):  # it may change under the read
        with suppress(sqlite3.DatabaseError), closing(open_database(file, immutable=immutable)) as db:
            db.text_factory = bytes
            return sum(
                needle.count(cell)
                for table in _tables(db, "rootpage > 0")
                for row in db.execute(f"SELECT * FROM {table}")
                for cell in row
                if isinstance(cell, bytes) and len(cell) > 200
            )
    return None


def _scrub_database(file: Path, needle: Needle) -> None:
    """Its owner may have it open, and sees one transaction."""
    try:
        with closing(sqlite3.connect(file, timeout=30, isolation_level=None)) as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute("PRAGMA temp_store = MEMORY")
            db.execute("BEGIN IMMEDIATE")
            indexes = _tables(db, "sql LIKE '%USING fts%'")
            parts = tuple(f"{index[:-1]}_" for index in indexes)
            own_text = _tables(db, "sql LIKE '%USING fts%' AND replace(sql, ' ', '') NOT LIKE '%content=%'")
            plain = [
                t
                for t in _tables(db, "rootpage > 0 AND sql NOT LIKE '%WITHOUT ROWID%'")
                if not t.startswith(parts)
            ]
            for table in (*plain, *own_text):
                _scrub_table(db, table, needle)
            for index in indexes:
                db.execute(f"INSERT INTO {index} ({index}) VALUES ('rebuild')")
            db.execute("COMMIT")
            db.execute("VACUUM")
            db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    except sqlite3.Error as error:
        raise HostError(f"cannot rewrite {file}: {without_text(error)}") from None


def _scrub_table(db: sqlite3.Connection, table: str, needle: Needle) -> None:
    rows = db.execute(f"SELECT rowid, * FROM {table}")
    columns = [column[0] for column in rows.description[1:]]
    changes = [
        (column, needle.erased(cell), rowid)
        for rowid, *cells in rows
        for column, cell in zip(columns, cells, strict=True)
        if isinstance(cell, str) and needle.is_in(cell) and not _STRUCTURE.search(column)
    ]
    for column, cell, rowid in changes:
        db.execute(f"UPDATE {table} SET {quoted(column)} = ? WHERE rowid = ?", (cell, rowid))


def _tables(db: sqlite3.Connection, condition: str) -> list[str]:
    query = f"SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND {condition}"
    return [quoted(os.fsdecode(name)) for (name,) in db.execute(query).fetchall()]
