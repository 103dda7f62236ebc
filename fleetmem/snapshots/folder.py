"""A folder of snapshots. Each is `ID/data/`, a copy of the stores, and `ID/manifest.json`."""

import hashlib
import logging
import shutil
import sqlite3
from collections.abc import Collection
from pathlib import Path

from pydantic import ValidationError

from fleetmem.errors import FleetmemError
from fleetmem.host import durable
from fleetmem.host.bank import census
from fleetmem.host.layout import BankFiles
from fleetmem.protocol.spec import CANARY_USER
from fleetmem.protocol.windows import Snapshot

MANIFEST = "manifest.json"
_PARTIAL = ".partial"
logger = logging.getLogger(__name__)


class SnapshotError(FleetmemError):
    pass


def checksums(folder: Path) -> dict[str, str]:
    found = {}
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        with path.open("rb") as file:
            found[str(path.relative_to(folder))] = hashlib.file_digest(file, "sha256").hexdigest()
    return found


def verify(snapshot: Snapshot, stores: Path) -> None:
    found = checksums(stores)
    wrong = sorted(
        name for name in {*found, *snapshot.checksums} if found.get(name) != snapshot.checksums.get(name)
    )
    if wrong:
        raise SnapshotError(
            f"snapshot {snapshot.id} is damaged: {', '.join(wrong[:3])} does not match its checksum."
        )


def read_manifest(folder: Path) -> Snapshot:
    try:
        return Snapshot.model_validate_json((folder / MANIFEST).read_bytes())
    except (OSError, ValidationError) as error:
        raise SnapshotError(f"{folder / MANIFEST} is missing, damaged, or from a newer fleetmem.") from error


def is_filled(folder: Path) -> bool | None:
    """Whether the snapshot in this folder holds memories; None if it cannot be read."""
    try:
        return bool(census.has_rows(BankFiles(folder), None, CANARY_USER, sealed=True))
    except (sqlite3.Error, OSError) as error:
        logger.error("cannot read the snapshot in %s: %s", folder, error)
        return None


def _described(folder: Path) -> Snapshot:
    """A manifest from 0.2.0 does not say whether its snapshot holds memories."""
    snapshot = read_manifest(folder)
    if snapshot.filled is None:
        return snapshot.model_copy(update={"filled": is_filled(folder)})
    return snapshot


class SnapshotFolder:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def survey(self) -> tuple[list[Snapshot], list[str]]:
        """The snapshots, newest first, and what is wrong with each that cannot be read. Those stay where they are."""
        found, unreadable = [], []
        for folder in sorted(self.folder.glob("*/")):
            try:
                if folder.is_dir() and folder.suffix != _PARTIAL:
                    found.append(_described(folder))
            except SnapshotError as error:
                unreadable.append(str(error))
        return sorted(found, key=lambda snapshot: snapshot.taken_at, reverse=True), unreadable

    def snapshots(self) -> list[Snapshot]:
        found, unreadable = self.survey()
        for why in unreadable:
            logger.error("%s", why)
        return found

    def stores(self, snapshot_id: str) -> Path:
        return self.folder / snapshot_id / "data"

    def draft(self, snapshot_id: str) -> Path:
        """Where the stores of a snapshot go until it is sealed."""
        return self.folder / f"{snapshot_id}{_PARTIAL}" / "data"

    def seal(self, snapshot: Snapshot) -> None:
        draft = self.draft(snapshot.id).parent
        durable.sync_tree(draft)
        durable.write_file(draft / MANIFEST, snapshot.model_dump_json(indent=2))
        durable.rename(draft, self.folder / snapshot.id)

    def discard_drafts(self) -> None:
        for draft in self.folder.glob(f"*{_PARTIAL}"):
            shutil.rmtree(draft)

    def keep_only(self, kept: Collection[Snapshot]) -> None:
        self.drop({snapshot.id for snapshot in self.snapshots()} - {snapshot.id for snapshot in kept})

    def drop(self, ids: Collection[str]) -> None:
        for folder in list(self.folder.glob("*/")):
            if (
                folder.name in ids and folder.suffix != _PARTIAL
            ):  # renamed first, so that half of one is never listed
                shutil.rmtree(self.draft(folder.name).parent, ignore_errors=True)
                durable.rename(folder, self.draft(folder.name).parent)
        self.discard_drafts()
