"""The durable record of committed attempts. It lies among the stores, so a snapshot holds both or neither."""

import json
import sqlite3
import threading
from pathlib import Path
from typing import Any

from ..errors import StartCheck, StartError

FORMAT = 1
KEPT = 2000  # a node asks only about the attempts that were in flight when it or its runner died


class Ledger:
    def __init__(self, path: Path, kept: int = KEPT) -> None:
        self._kept = kept
        self._lock = threading.Lock()
        try:
            self._db = sqlite3.connect(path, check_same_thread=False)
            found = self._db.execute("PRAGMA user_version").fetchone()[0]
            if found > FORMAT:
                raise StartError(StartCheck.VERSION, f"{path} is from a newer fleetmem. Upgrade fleetmem.")
            self._db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL;")
            if not found:
                self._db.executescript(
                    "BEGIN; CREATE TABLE committed(number INTEGER PRIMARY KEY, id TEXT UNIQUE, result TEXT);"
                    f"PRAGMA user_version={FORMAT}; COMMIT;"
                )
        except sqlite3.Error as error:
            raise StartError(StartCheck.SIDECAR, f"cannot open {path}: {error}. Restore the bank.") from error

    def record(self, attempt_id: str, result: dict[str, Any]) -> None:
        with self._lock, self._db:
            insert = "INSERT INTO committed(id, result) VALUES (?, ?)"
            number = self._db.execute(insert, (attempt_id, json.dumps(result))).lastrowid or 0
            self._db.execute("DELETE FROM committed WHERE number <= ?", (number - self._kept,))

    def result(self, attempt_id: str) -> dict[str, Any] | None:
        with self._lock:
            rows = self._db.execute("SELECT result FROM committed WHERE id = ?", (attempt_id,)).fetchall()
        return dict(json.loads(rows[0][0])) if rows else None

    def close(self) -> None:
        self._db.close()
