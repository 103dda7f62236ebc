"""Carrying on after the journal was deleted, damaged or set back: save what is left, and record what is not."""

import logging
import sqlite3
import time
import uuid
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

from pydantic import ValidationError

from fleetmem.host import durable
from fleetmem.node.journal import salvage, schema, watermark
from fleetmem.node.journal.watermark import UNDELIVERED, Watermark
from fleetmem.protocol.writes import JournalLoss

GAP = "gap through"  # a note: the journal lacks some of the changes up to this position
COMPLETE_SINCE = "complete since"  # a note: a turn from before this time may have arrived and left no record
SHIPPED_TO = "shipped to"  # a note: the generation of the replica that has followed this file without a break
MAYBE_DELIVERED = "an older copy of the journal had it queued, and it may have been delivered since"
# A history with holes would replay wrongly, so a journal that is not whole begins a new one, under a new id.
_NEW_HISTORY = (
    f"DELETE FROM writes WHERE NOT {UNDELIVERED}",
    "DELETE FROM changes",
    "DELETE FROM effects",
    "DELETE FROM events",
    f"DELETE FROM notes WHERE key IN ('pruned through', '{GAP}', 'last cap hit') OR key LIKE 'digested %'",
    "INSERT OR REPLACE INTO notes VALUES ('id', lower(hex(randomblob(16))))",
)
logger = logging.getLogger(__name__)


def create(path: Path) -> None:
    """It appears whole, so a journal without tables is never one whose first start was killed."""
    _begin(path).close()
    durable.rename(_partial(path), path)


def rebuild(path: Path, cause: str, mark: Watermark | None, live: sqlite3.Connection | None = None) -> None:
    """`live` is the node's own connection, which still reads files that were deleted under it."""
    name = _name()
    with closing(_begin(path)) as fresh, fresh:
        fresh.execute("DELETE FROM notes")
        whole, found = _copy(live, fresh, mark) if live else (False, None)
        if not whole:
            with salvage.readable_copy(path) as old:
                whole, found_on_disk = _copy(old, fresh, mark)
            found = found or found_on_disk
        if not whole:
            for statement in _NEW_HISTORY:
                fresh.execute(statement)
            salvage.drop_fragments(fresh)
            _note_incomplete(fresh, mark)
        _raise_sequences(fresh, found or {})
        loss = _reckon(fresh, cause, mark, found)
    left = any(file.exists() and file.stat().st_size for file in (path, Path(f"{path}-wal")))
    kept = {
        "whole": whole,
        "missing": 0 if whole else loss.missing,
        "kept_as": f"{path}.damaged-{name}" if left else None,
    }
    record_loss(path, loss.model_copy(update=kept), name)
    # From here on a kill changes nothing: the next start finishes the swap.
    durable.rename(_partial(path), path.with_name(f".{path.name}.next-{name}"))
    finish_swap(path)


def finish_swap(path: Path) -> None:
    for ready in path.parent.glob(f".{path.name}.next-*"):
        kept_as = Path(f"{path}.damaged-{ready.name.rpartition('.next-')[2]}")
        for suffix in ("-wal", ""):
            if (file := Path(f"{path}{suffix}")).exists() and file.stat().st_size:
                kept_as.touch()
                file.replace(f"{kept_as}{suffix}")
        for suffix in ("-wal", "-shm"):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
        durable.rename(ready, path)


def catch_up(path: Path, db: sqlite3.Connection, mark: Watermark) -> None:
    """Carry on with a journal that is sound, but may not be the one that the watermark knows."""
    now = watermark.measure(db)
    if now.journal_id != mark.journal_id:
        with db:
            _note_incomplete(db, mark)
        loss = _reckon(db, "was replaced by another one", mark, None)
        record_loss(path, loss.model_copy(update={"saved": 0, "missing": mark.undelivered}))
    elif mark.is_ahead_of(now.sequences):
        with db:
            cause = "lacks its latest changes: its write-ahead log was lost, or an older copy took its place"
            loss = _reckon(db, cause, mark, now.sequences)
            _note_incomplete(db, mark)
            if mark.lead("changes", now.sequences):
                db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (GAP, mark.sequences["changes"]))
            # Snapshots and the controller hold these numbers, so none may be given out twice.
            _raise_sequences(db, mark.sequences)
            record_loss(path, loss)


def _copy(
    old: sqlite3.Connection, fresh: sqlite3.Connection, mark: Watermark | None
) -> tuple[bool, dict[str, int] | None]:
    """Whether the new journal lacks nothing now, and the old one's sequences if they can be read."""
    all_read = salvage.copy_rows(old, fresh)
    all_read &= not salvage.drop_fragments(fresh)
    try:
        found = watermark.sequences(old)
    except (sqlite3.Error, TypeError, ValueError) as error:
        logger.error("the damaged journal's sequences cannot be read: %s", error)
        return False, None
    ids = [row[0] for row in fresh.execute("SELECT value FROM notes WHERE key = 'id'")]
    if mark is None:
        return all_read and bool(ids), found
    reaches_mark = not mark.is_ahead_of(found) and _undelivered(fresh) >= mark.undelivered
    return all_read and ids == [mark.journal_id] and reaches_mark, found


def _reckon(
    db: sqlite3.Connection, cause: str, mark: Watermark | None, found: Mapping[str, int] | None
) -> JournalLoss:
    """Counts what is gone, and parks what might otherwise be delivered twice."""
    saved, missing = _undelivered(db), None
    if mark:
        found = mark.sequences if found is None else found
        missing = max(mark.undelivered - saved, min(mark.undelivered, mark.lead("writes", found)))
        if mark.lead("changes", found):
            park_undelivered(db)
    last_write_at = mark.last_write_at if mark else None
    return JournalLoss(
        found_at=time.time(), cause=cause, saved=saved, missing=missing, last_write_at=last_write_at
    )


def park_undelivered(db: sqlite3.Connection) -> None:
    """For a journal that is older than its bank."""
    park = "UPDATE writes SET state = 'parked', reason = ? WHERE state IN ('queued', 'delivering')"
    db.execute(park, (MAYBE_DELIVERED,))


def _note_incomplete(db: sqlite3.Connection, mark: Watermark | None) -> None:
    since = mark.settled_at if mark else time.time()
    db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (COMPLETE_SINCE, repr(since)))
    db.execute("DELETE FROM notes WHERE key = ?", (SHIPPED_TO,))


def _raise_sequences(db: sqlite3.Connection, least: Mapping[str, int]) -> None:
    held = watermark.sequences(db)
    for table, number in least.items():
        db.execute("DELETE FROM sqlite_sequence WHERE name = ?", (table,))
        db.execute("INSERT INTO sqlite_sequence VALUES (?, ?)", (table, max(number, held.get(table, 0))))


def _undelivered(db: sqlite3.Connection) -> int:
    return int(db.execute(f"SELECT count(*) FROM writes WHERE {UNDELIVERED}").fetchone()[0])


def record_loss(path: Path, loss: JournalLoss, name: str | None = None) -> None:
    logger.error("the journal %s: %s", loss.cause, loss.model_dump_json(exclude={"format", "cause"}))
    LossRecords(path).add(name or _name(), loss)


def _name() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:4]}Z"


def _partial(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def _begin(path: Path) -> sqlite3.Connection:
    _partial(path).unlink(missing_ok=True)
    fresh = sqlite3.connect(_partial(path))
    fresh.row_factory = sqlite3.Row
    fresh.execute("PRAGMA journal_mode = MEMORY")  # a half-made file is thrown away, not rolled back
    fresh.execute("PRAGMA secure_delete = ON")
    schema.migrate(fresh)
    return fresh


class LossRecords:
    """Those that nobody has acknowledged. They lie outside the journal, so that a second loss hides no first."""

    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._folder = journal.with_name("losses")

    def add(self, name: str, loss: JournalLoss) -> None:
        self._folder.mkdir(exist_ok=True)
        durable.write_file(self._folder / f"{name}.json", loss.model_dump_json())

    def unacknowledged(self) -> list[JournalLoss]:
        """To move a damaged file away acknowledges its loss, too."""
        losses = sorted(map(_read_loss, self._folder.glob("*.json")), key=lambda loss: loss.found_at)
        return [loss for loss in losses if loss.kept_as is None or Path(loss.kept_as).exists()]

    def damaged_files(self) -> list[Path]:
        return sorted(self._journal.parent.glob(f"{self._journal.name}.damaged-*Z"))

    def acknowledge(self) -> None:
        """The damaged files go too: they hold users' text, which no delete_all reaches."""
        for file in self.damaged_files():
            for suffix in ("-wal", "-shm", ""):
                Path(f"{file}{suffix}").unlink(missing_ok=True)
        for record in self._folder.glob("*.json"):
            record.unlink()


def _read_loss(record: Path) -> JournalLoss:
    try:
        return JournalLoss.model_validate_json(record.read_bytes())
    except ValidationError:
        cause = f"had a loss, of which {record} cannot be read"
        return JournalLoss(found_at=record.stat().st_mtime, cause=cause, saved=0, missing=None)
