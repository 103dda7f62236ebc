"""The journal's losses that nobody has acknowledged. They lie outside it, so that a second loss hides no first."""

from pathlib import Path

from pydantic import ValidationError

from fleetmem.host import durable
from fleetmem.protocol.journal import JournalLoss


class LossRecords:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._folder = journal.with_name("losses")

    def add(self, name: str, loss: JournalLoss) -> None:
        self._folder.mkdir(exist_ok=True)
        durable.write_file(self._folder / f"{name}.json", loss.model_dump_json())

    def unacknowledged(self) -> list[JournalLoss]:
        """To move a damaged file away acknowledges its loss, too."""
        losses = sorted(map(_read, self._folder.glob("*.json")), key=lambda loss: loss.found_at)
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


def _read(record: Path) -> JournalLoss:
    try:
        return JournalLoss.model_validate_json(record.read_bytes())
    except ValidationError:
        cause = f"had a loss, of which {record} cannot be read"
        return JournalLoss(found_at=record.stat().st_mtime, cause=cause, saved=0, missing=None)
