"""Writes: journaled, and only then acknowledged."""

import json
import logging
import time
from dataclasses import replace
from typing import Any

from fleetmem.node.delivery.courier import Courier
from fleetmem.node.gate.admission import WORDS_KEPT, RefusedError
from fleetmem.node.journal.database import JournalError, JournalReplacedError
from fleetmem.node.journal.entries import Entry, NewWrite, Redaction, fingerprints_of
from fleetmem.node.journal.queue import Queue
from fleetmem.node.redaction.redactor import Redactor, ScannerError
from fleetmem.node.redaction.texts import body_without, without
from fleetmem.protocol.writes import Refusals, WriteState

_SCAN_TIMEOUT = 1.0

logger = logging.getLogger(__name__)


class Intake:
    def __init__(self, queue: Queue, courier: Courier, redactor: Redactor) -> None:
        self._redactor = redactor
        self._queue = queue
        self._courier = courier
        self._latest = 0.0
        self._refused: tuple[str, int] | None = None  # why, and the size of that write
        self.refusals: Refusals | None = None

    @property
    def refusing(self) -> str | None:
        """Why the latest write was turned away, for as long as one like it would be."""
        if self._refused:
            try:
                self._queue.try_room(self._refused[1])
            except JournalError as error:
                return str(error)
            logger.info("the gate takes writes again")
            self._refused = None
        return None

    def now(self) -> float:
        """Never earlier than the last, or a clock set back would make a new write look like old news."""
        self._latest = max(time.time(), self._latest + 1e-6)
        return self._latest

    async def take(self, write: NewWrite, wait: float) -> tuple[int, dict[str, Any]]:
        """The status and body that answer it: Hy-Memory's own, if it is delivered within `wait`."""
        entry = self.journal(await self._redacted(write))
        queued = {"success": True, "queued": True, "request_id": entry.id, "memory_id": entry.memory_id or ""}
        if entry.state is WriteState.PARKED:
            return 200, queued | {"parked": True, "reason": entry.reason}
        waits = wait and entry.state in (WriteState.QUEUED, WriteState.DELIVERING)
        delivered = await self._courier.outcome(entry.id, wait) if waits else None
        if delivered is None:
            return 200, queued
        if delivered.result is None:
            return 200, queued | {"parked": True, "reason": delivered.verdict.reason}
        return delivered.result.status, delivered.result.reply | {"request_id": entry.id}

    async def _redacted(self, write: NewWrite) -> NewWrite:
        """Without the scanner, the write is kept all the same, and is scanned before it is delivered."""
        if not self._redactor.is_on:
            return write
        try:
            found = await self._redactor.secrets_in(write.body, _SCAN_TIMEOUT)
        except ScannerError as error:
            logger.warning("a write is journaled before it is scanned: %s", error)
            found, write = self._redactor.known_in(write.body), replace(write, said="")
        if not found:
            return write
        # The end of what was said may have been cut off in the middle of a secret.
        said = without(write.said, found) if len(write.said) < WORDS_KEPT else ""
        redaction = Redaction(len(found), fingerprints_of(write.body))
        return replace(write, body=body_without(write.body, found), said=said, redaction=redaction)

    def journal(self, write: NewWrite) -> Entry:
        try:
            try:
                entry = self._queue.accept(write, self.now())
            except JournalReplacedError:
                entry = self._queue.accept(write, self.now())
        except JournalError as error:
            if not self._refused or self._refused[0] != str(error):
                logger.error("the gate refuses writes: %s", error)
            self._refused = str(error), len(json.dumps(write.body, ensure_ascii=False))
            earlier = self.refusals.count if self.refusals else 0
            self.refusals = Refusals(count=earlier + 1, last_at=time.time())
            raise RefusedError(f"not stored: {error}", 507) from error
        if write.kind.adds:
            self._refused = None
        if write.undeclared:
            logger.error(
                "write %s is parked: no agent has the namespace %r/%r",
                entry.id,
                write.user_id,
                write.agent_id,
            )
        self._courier.wake()
        return entry
