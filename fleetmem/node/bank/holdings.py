"""What the bank must hold, known from outside it, so that an empty bank is never taken for the real one.

A file under the root says whether the bank held memories at a position of the journal, and the journal says what
has happened since. So the knowledge outlives the journal, and no crash falls between a write and its record.
"""

import asyncio
import logging
import sqlite3
from dataclasses import dataclass
from enum import Enum, auto

from fleetmem.host.bank import census
from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout
from fleetmem.host.node import records
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.journal.database import Database
from fleetmem.protocol.spec import CANARY_USER, Mode, SidecarSpec
from fleetmem.protocol.wire import Wire
from fleetmem.snapshots.folder import SnapshotFolder

_NOTE_OF_0_2 = "filled collection"
# Outside lite mode, a write that made no memory may have removed the last one.
_LAST_CHANGE_FILLED = """
SELECT coalesce(kind IN ('add', 'add_extracted', 'import')
                AND (? OR EXISTS (SELECT 1 FROM made WHERE made.write_id = writes.id)), 0)
FROM changes LEFT JOIN writes ON writes.id = changes.write_id
WHERE position > ? AND (kind != 'update' OR base NOT NULL) ORDER BY position DESC LIMIT 1
"""
_DELIVERING = "SELECT kind FROM writes WHERE state IN ('queued', 'delivering') AND state = 'delivering'"
logger = logging.getLogger(__name__)


class Expected(Enum):
    NOTHING = auto()
    COLLECTION = auto()  # a delete or a restore may have emptied it
    MEMORIES = auto()


class HoldingsRecord(Wire):
    filled: bool
    journal_id: str | None = None
    position: int = 0


@dataclass(frozen=True)
class _Moment:
    expected: Expected
    journal_id: str
    position: int
    delivering: bool


def loss(expected: Expected, has_rows: bool | None, collection: str) -> str | None:
    """`has_rows` is None where there is no such collection."""
    if expected is not Expected.NOTHING and has_rows is None:
        return f"the collection {collection} held memories, and is gone"
    if expected is Expected.MEMORIES and not has_rows:
        return f"the collection {collection} held memories, and is empty, though no agent deleted them"
    return None


class Holdings:
    def __init__(self, layout: Layout, database: Database) -> None:
        self._layout = layout
        self._db = database
        self._record = self._read()
        self._unsaved = self._told_to_start_empty = False

    def expected(self, bank: BankOnDisk, sidecar: SidecarSpec) -> Expected:
        return self._moment(bank, sidecar).expected

    async def loss(self, bank: BankOnDisk, sidecar: SidecarSpec) -> str | None:
        """How the bank falls short of what it must hold. If it does not, what it holds now is recorded."""
        before, collection = self._moment(bank, sidecar), sidecar.chroma_collection
        try:
            has_rows = await asyncio.to_thread(census.has_rows, bank.files, collection, CANARY_USER)
        except (sqlite3.Error, OSError):
            return None  # the bank's facts carry that error, which fails `collection` and bars the next start
        if self._moment(bank, sidecar) != before:
            return None  # a write came in between, so the next check decides
        if found := loss(before.expected, has_rows, collection):
            return found
        recorded = self._record and self._record.filled == bool(has_rows) and not self._unsaved
        # The rows of a write that is being delivered may yet be taken back.
        if not before.delivering and (not recorded or before.expected is Expected.COLLECTION):
            self._keep(
                HoldingsRecord(filled=bool(has_rows), journal_id=before.journal_id, position=before.position)
            )
        return None

    def note_write(self, bank: BankOnDisk, sidecar: SidecarSpec) -> None:
        """The first memory is recorded at once, since the journal may be lost before the next check."""
        if not (self._record and self._record.filled):
            now = self._moment(bank, sidecar)
            if now.expected is Expected.MEMORIES:
                self._keep(HoldingsRecord(filled=True, journal_id=now.journal_id, position=now.position))

    def may_start_anew(self, bank: BankOnDisk) -> bool:
        """Chroma takes a file of no bytes for a new one. Only the operator's word makes that right."""
        return (
            self._told_to_start_empty and bank.files.chroma.exists() and not bank.files.chroma.stat().st_size
        )

    def start_empty(self) -> None:
        self._told_to_start_empty = True
        self._keep(HoldingsRecord(filled=False, journal_id=self._db.id, position=self._db.position))

    def _moment(self, bank: BankOnDisk, sidecar: SidecarSpec) -> _Moment:
        db = self._db
        record = self._record = self._record or self._first_record(bank, sidecar)
        since = record.position if record.journal_id == db.id else 0
        last_filled = db.value(_LAST_CHANGE_FILLED, sidecar.mode is Mode.LITE, since)
        delivering = {row["kind"] for row in db.rows(_DELIVERING)}
        if last_filled is None and not record.filled:
            expected = Expected.NOTHING
        elif last_filled == 0 or delivering & {"delete", "delete_all", "update"}:
            expected = Expected.COLLECTION
        else:
            expected = Expected.MEMORIES
        return _Moment(expected, db.id, db.position, bool(delivering))

    def _first_record(self, bank: BankOnDisk, sidecar: SidecarSpec) -> HoldingsRecord:
        """A new host has no file yet. Nor has one that 0.2.0 ran: its journal and its snapshots tell."""
        self._unsaved, note = True, self._db.note(_NOTE_OF_0_2)
        if note is None:
            snapshots = SnapshotFolder(self._layout.snapshots).snapshots()
            return HoldingsRecord(filled=bool(snapshots and snapshots[0].filled))
        if note == str(bank.files.folder / sidecar.chroma_collection):
            return HoldingsRecord(filled=True)
        return HoldingsRecord(filled=False, journal_id=self._db.id, position=self._db.position)

    def _read(self) -> HoldingsRecord | None:
        try:
            found = records.read(self._layout.holdings)
            return None if found is None else HoldingsRecord.model_validate(found)
        except (HostError, ValueError, OSError) as error:
            logger.error("the bank is taken to hold memories, since its record cannot be read: %s", error)
            return HoldingsRecord(filled=True)

    def _keep(self, record: HoldingsRecord) -> None:
        self._record = record
        try:
            records.write(self._layout.holdings, record.model_dump())
            self._unsaved = False
        except OSError as error:
            if not self._unsaved:
                logger.error("cannot write %s, and keep trying: %s", self._layout.holdings, error)
            self._unsaved = True
