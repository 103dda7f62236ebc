"""The rows file: every row of a bank with its vector, in order of age. `host/bank/census.py` reads it too."""

import json
import sqlite3
import threading
import uuid
import zlib
from array import array
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from ...errors import StartCheck, StartError
from ...rows import Row
from ..filters import COLUMNS, as_sql
from ..vector_store import Record

NAME = "fleetmem_rows.db"
FORMAT = 1
_SCHEMA = f"""
BEGIN;
CREATE TABLE bank (store TEXT NOT NULL, owner TEXT NOT NULL);
CREATE TABLE collections (name TEXT PRIMARY KEY, id TEXT NOT NULL, dims INTEGER);
CREATE TABLE dropped (name TEXT PRIMARY KEY);
CREATE TABLE rows (
    position INTEGER PRIMARY KEY AUTOINCREMENT, collection TEXT NOT NULL, id TEXT NOT NULL,
    checksum INTEGER NOT NULL, {", ".join(COLUMNS)}, fields TEXT NOT NULL, text TEXT NOT NULL, vector BLOB NOT NULL);
CREATE UNIQUE INDEX by_id ON rows (collection, id);
CREATE INDEX by_age ON rows (collection);
CREATE INDEX by_owner ON rows (collection, {", ".join(COLUMNS[:-2])}, id);
CREATE INDEX by_node ON rows (node_id);
CREATE INDEX by_content ON rows (content);
PRAGMA user_version = {FORMAT};
"""
_WRITTEN = ("checksum", *COLUMNS, "fields", "text", "vector")
_PUT = f"""
INSERT INTO rows (position, collection, id, {", ".join(_WRITTEN)}) VALUES (?, ?, ?{", ?" * len(_WRITTEN)})
ON CONFLICT (collection, id) DO UPDATE SET {", ".join(f"{column} = excluded.{column}" for column in _WRITTEN)}
"""
_AMONG = "id IN (SELECT value FROM json_each(?))"
_MOST_A_SECOND = 10**6


def unpacked(vector: bytes) -> "array[float]":
    return array("f", vector)


class RowsFile:
    """Each change is one transaction, on disk when it returns."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._lock = threading.RLock()
        if self._read("PRAGMA user_version")[0][0] > FORMAT:
            raise StartError(StartCheck.VERSION, f"{path} is from a newer fleetmem. Upgrade fleetmem.")

    @classmethod
    def create(cls, path: Path, store: str, owner: str) -> "RowsFile":
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path)) as db, db:
            db.executescript(_SCHEMA)
            db.execute("INSERT INTO bank VALUES (?, ?)", (store, owner))
        return cls(path)

    @property
    def owner(self) -> str:
        return str(self._read("SELECT owner FROM bank")[0][0])

    def collections(self) -> dict[str, int | None]:
        """Each with the width of its vectors, once it has had one."""
        return dict(self._read("SELECT name, dims FROM collections ORDER BY name"))

    def add_collection(self, name: str) -> None:
        with self._lock, self._db:
            self._add_collection(name)

    def rename(self, name: str, new_name: str) -> None:
        with self._lock, self._db:
            self._db.execute("UPDATE collections SET name = ? WHERE name = ?", (new_name, name))
            self._db.execute("UPDATE rows SET collection = ? WHERE collection = ?", (new_name, name))
            self._db.execute("UPDATE OR REPLACE dropped SET name = ? WHERE name = ?", (name, new_name))

    def drop(self, name: str) -> None:
        with self._lock, self._db:
            self._db.execute("DELETE FROM collections WHERE name = ?", (name,))
            self._db.execute("DELETE FROM rows WHERE collection = ?", (name,))
            self._db.execute("INSERT OR IGNORE INTO dropped VALUES (?)", (name,))

    def dropped(self) -> set[str]:
        """The collections that the store may still have."""
        return {
            name for (name,) in self._read("SELECT name FROM dropped EXCEPT SELECT name FROM collections")
        }

    def count(self, name: str) -> int:
        return int(self._read("SELECT count(*) FROM rows WHERE collection = ?", name)[0][0])

    def select(
        self,
        name: str,
        columns: str,
        ids: Sequence[str] | None = None,
        where: Mapping[str, Any] | None = None,
        limit: int | None = None,
        offset: int | None = None,
    ) -> list[Any]:
        """Oldest first."""
        test, values = as_sql(where) if where else ("1", [])
        # Named, since SQLite has no statistics here and would often walk the whole bank.
        index = "by_content" if "(content " in test else "by_owner" if where else "by_age"
        if ids is not None:
            index, test, values = "by_id", f"{test} AND {_AMONG}", [*values, json.dumps(list(ids))]
        query = (
            f"SELECT {columns} FROM rows INDEXED BY {index} WHERE collection = ? AND {test} ORDER BY position"
        )
        return self._read(f"{query} LIMIT ? OFFSET ?", name, *values, limit or -1, offset or 0)

    def records(self, name: str, ids: Sequence[str]) -> dict[str, tuple[Record, int]]:
        """Each with its checksum."""
        return {
            row_id: (Record(json.loads(fields), unpacked(vector).tolist(), text), checksum)
            for row_id, fields, vector, text, checksum in self.select(
                name, "id, fields, vector, text, checksum", ids
            )
        }

    def put(self, name: str, records: Mapping[str, Record]) -> None:
        with self._lock, self._db:
            for row_id, record in records.items():
                self._put(name, row_id, record)

    def take_in(self, rows: Iterable[tuple[str, str, Record]]) -> None:
        """They come in any order, and are placed by the second in which each was made."""
        earlier = Counter[int]()
        with self._lock, self._db:
            for name, row_id, record in rows:
                self._add_collection(name)
                earlier[second := _made_at(record.row)] += 1
                self._put(name, row_id, record, second * _MOST_A_SECOND + earlier[second])

    def delete(self, name: str, ids: Sequence[str]) -> None:
        with self._lock, self._db:
            query = f"DELETE FROM rows INDEXED BY by_id WHERE collection = ? AND {_AMONG}"
            self._db.execute(query, (name, json.dumps(list(ids))))

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _read(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def _add_collection(self, name: str) -> None:
        self._db.execute("INSERT OR IGNORE INTO collections VALUES (?, ?, NULL)", (name, str(uuid.uuid4())))

    def _put(self, name: str, row_id: str, record: Record, position: int | None = None) -> None:
        width = len(record.vector)
        self._db.execute("UPDATE collections SET dims = ? WHERE name = ? AND dims IS NULL", (width, name))
        if (dims := self.collections()[name]) != width:
            raise ValueError(f"the collection holds vectors of {dims} dimensions, not {width}")
        fields, vector = json.dumps(record.row, ensure_ascii=False, sort_keys=True), array("f", record.vector)
        checksum, columns = zlib.crc32(fields.encode(), zlib.crc32(vector)), map(record.row.get, COLUMNS)
        self._db.execute(
            _PUT, (position, name, row_id, checksum, *columns, fields, record.text, vector.tobytes())
        )


def _made_at(row: Row) -> int:
    return int(made) if isinstance(made := row.get("gmt_created"), int | float) else 0
