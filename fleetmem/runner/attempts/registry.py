"""Each attempt is open until it is committed or undone, and whatever a dead runner left open is undone."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ..bank import Bank
from ..channel import leave
from ..errors import RequestError
from ..logs import describe, log, opening_words
from ..stores.undo_log import UndoLog, sync_folder
from .ledger import Ledger
from .writes import Write, perform


@dataclass
class _Attempt:
    log: UndoLog
    busy: threading.Lock = field(default_factory=threading.Lock)
    result: dict[str, Any] | None = None


def _without_text(result: dict[str, Any]) -> dict[str, Any]:
    """Only a reply's error messages can quote a memory."""
    reply = {
        key: opening_words(value) if "error" in key and isinstance(value, str) else value
        for key, value in result["reply"].items()
    }
    return {**result, "reply": reply}


class Attempts:
    def __init__(self, bank: Bank) -> None:
        self._bank = bank
        self._folder = bank.settings.undo_folder
        if not self._folder.exists():
            self._folder.mkdir()
            sync_folder(self._folder.parent)
        self._ledger = Ledger(bank.settings.ledger_file)
        self._lock = threading.Lock()
        self._open: dict[str, _Attempt] = {}
        self._undone: deque[str] = deque(maxlen=1000)  # an undo can overtake its attempt's request
        for left in UndoLog.left_in(self._folder):
            if self._ledger.result(left.attempt_id) is None:
                bank.undo(left)
                log.warning("undid attempt %s, which the last runner left open", left.attempt_id)
            left.erase()

    def run(self, write: Write) -> dict[str, Any]:
        attempt = _Attempt(UndoLog(self._folder, write.attempt_id))
        with attempt.busy:
            with self._lock:
                if write.attempt_id in self._undone or self._state(write.attempt_id)["state"] != "unknown":
                    raise RequestError(409, f"attempt {write.attempt_id} was made before")
                self._open[write.attempt_id] = attempt
            attempt.result = perform(self._bank, write, attempt.log)
            return attempt.result

    def commit(self, attempt_id: str) -> None:
        if attempt := self._open.get(attempt_id):
            with attempt.busy:
                if attempt_id in self._open and attempt.result:
                    self._ledger.record(attempt_id, _without_text(attempt.result))
                    del self._open[attempt_id]
                    attempt.log.erase()
        if self._ledger.result(attempt_id) is None:
            raise RequestError(409, f"attempt {attempt_id} is unknown, undone or broken, and is not stored")

    def undo(self, attempt_id: str) -> None:
        with self._lock:
            self._undone.append(attempt_id)
            attempt = self._open.get(attempt_id)
        if attempt:
            with attempt.busy:
                if attempt_id in self._open:
                    self._put_back(attempt)
                    del self._open[attempt_id]
        if self._ledger.result(attempt_id) is not None:
            raise RequestError(409, f"attempt {attempt_id} is committed, and stays stored")

    def state(self, attempt_id: str) -> dict[str, Any]:
        with self._lock:
            return self._state(attempt_id)

    def close(self) -> None:
        for attempt_id in reversed(list(self._open)):
            self.undo(attempt_id)
        self._ledger.close()

    def _state(self, attempt_id: str) -> dict[str, Any]:
        # In this order, because a commit is in the ledger before it leaves the open ones.
        if attempt_id in self._open:
            return {"state": "open"}
        result = self._ledger.result(attempt_id)
        return {"state": "unknown"} if result is None else {"state": "committed", "result": result}

    def _put_back(self, attempt: _Attempt) -> None:
        try:
            self._bank.undo(attempt.log)
        except Exception as error:  # noqa: BLE001
            log.exception("cannot undo attempt %s (%s); exiting", attempt.log.attempt_id, describe(error))
            leave(1)  # the log stays, and the next start tries again before it serves
        if attempt.result is None or attempt.result["changed"]:
            self._bank.tags.forget()
