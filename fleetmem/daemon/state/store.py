"""The controller's state: one SQLite file, shared by `run` and the commands that read or steer it."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, Self, TypeVar

from pydantic import BaseModel, ValidationError

from fleetmem import migrations
from fleetmem.errors import BadInputError, FleetmemError

FORMAT = 2
MIGRATIONS = Path(__file__).with_name("migrations")

RecordT = TypeVar("RecordT", bound=BaseModel)


class StateError(FleetmemError):
    """The state could not be read or written."""


class Store:
    def __init__(self, folder: Path, create: bool = True) -> None:
        """Without `create`, a folder that holds no state reads as empty and is left as it is."""
        self.path = folder / "controller.db"
        self._lock = threading.RLock()
        with self._explained():
            if create:
                folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            where = self.path if create or self.path.exists() else ":memory:"
            self._db = sqlite3.connect(where, timeout=30, isolation_level=None, check_same_thread=False)
        try:
            with self._explained():
                self._migrate()
        except FleetmemError:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._db.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._lock, self._explained():
            self._db.execute("BEGIN IMMEDIATE")
            with self._db:
                yield

    def run(self, statement: str, *values: str | float | None) -> list[tuple[Any, ...]]:
        with self._lock, self._explained():
            return self._db.execute(statement, values).fetchall()

    def damaged(self, reason: str) -> StateError:
        return StateError(
            f"{self.path}: the controller's state is damaged ({reason}). Move the file away to start afresh: "
            "that forgets baselines, silences and pauses, and no memory."
        )

    def _migrate(self) -> None:
        found = migrations.format_of(self._db)
        if found > FORMAT:
            raise BadInputError(
                f"{self.path}: a newer fleetmem wrote this state (format {found}; this one reads {FORMAT}). "
                "Upgrade fleetmem, or give another --state-dir."
            )
        migrations.migrate(self._db, MIGRATIONS)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError, sqlite3.ProgrammingError) as error:
            raise StateError(f"{self.path}: cannot use the controller's state: {error}.") from error
        except sqlite3.DatabaseError as error:
            raise self.damaged(str(error)) from error


class Table(Generic[RecordT]):
    """The records of one kind, by key, oldest first."""

    def __init__(self, store: Store, kind: str, model: type[RecordT]) -> None:
        self._store, self._kind, self._model = store, kind, model

    def all(self) -> dict[str, RecordT]:
        rows = self._store.run("SELECT key, body FROM records WHERE kind = ? ORDER BY rowid", self._kind)
        return {key: self._parse(body) for key, body in rows}

    def names(self) -> list[str]:
        rows = self._store.run("SELECT key FROM records WHERE kind = ? ORDER BY rowid", self._kind)
        return [key for (key,) in rows]

    def get(self, key: str = "") -> RecordT | None:
        rows = self._store.run("SELECT body FROM records WHERE kind = ? AND key = ?", self._kind, key)
        return self._parse(rows[0][0]) if rows else None

    def put(self, record: RecordT, key: str = "") -> None:
        self._store.run(
            "INSERT INTO records VALUES (?, ?, ?) "
            "ON CONFLICT DO UPDATE SET body = excluded.body WHERE body != excluded.body",
            self._kind,
            key,
            record.model_dump_json(),
        )

    def remove(self, key: str) -> None:
        self._store.run("DELETE FROM records WHERE kind = ? AND key = ?", self._kind, key)

    def keep_newest(self, count: int) -> int:
        """Returns how many were dropped."""
        dropped = self.names()[:-count]
        for key in dropped:
            self.remove(key)
        return len(dropped)

    def _parse(self, body: str) -> RecordT:
        try:
            return self._model.model_validate_json(body)
        except ValidationError as error:
            raise self._store.damaged(f"a record of kind {self._kind} cannot be read") from error
