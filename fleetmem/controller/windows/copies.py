"""Copies of snapshots on the controller: fetched after a window, and sent back for a restore."""

import base64
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host.node import transfer
from fleetmem.inventory.model import Inventory
from fleetmem.protocol.requests import GetSnapshots, Snapshots
from fleetmem.protocol.windows import Retention, Snapshot
from fleetmem.snapshots.folder import MANIFEST, SnapshotError, SnapshotFolder, read_manifest, verify
from fleetmem.snapshots.retention import copies_to_keep, irreplaceable, to_restore

if TYPE_CHECKING:
    from fleetmem.host.erase.needle import Needle

_PIECE = 8 * 2**20
_PIECE_TIMEOUT = 300.0


class NotCopiedError(SnapshotError):
    def __init__(self, failures: dict[str, str]) -> None:
        super().__init__(" ".join(f"snapshot {name} was not copied: {why}" for name, why in failures.items()))
        self.failures = failures  # why, by snapshot


def folder_of(inventory: Inventory, host: str) -> Path | None:
    """Where the backup policy has this host's snapshots copied to."""
    to = inventory.policies.backup.to
    return (inventory.path.parent / Path(to).expanduser() / host).absolute() if to else None


def retired_hosts(inventory: Inventory) -> list[str]:
    """Those that have copies, and are no longer in the inventory under that name."""
    top = folder_of(inventory, "")
    names = {manifest.parents[1].name for manifest in top.glob(f"*/*/{MANIFEST}")} if top else set()
    return sorted(names - inventory.hosts.keys())


def retention_of(inventory: Inventory) -> Retention:
    keep = inventory.policies.backup.keep
    return Retention(daily=keep.daily, weekly=keep.weekly)


def listed(inventory: Inventory, host: str) -> Snapshots | None:
    """The host's copies; None if the backup policy makes none."""
    if folder := folder_of(inventory, host):
        found, unreadable = SnapshotFolder(folder).survey()
        return Snapshots(folder=str(folder), snapshots=tuple(found), unreadable=tuple(unreadable))
    return None


def copy_missing(link: NodeLink, inventory: Inventory) -> None:
    """Copy each of the host's snapshots that the policy's folder lacks and would keep, and prune that folder.

    Raises NotCopiedError once it has tried them all.
    """
    folder, keep = folder_of(inventory, link.host.name), retention_of(inventory)
    if folder is None:
        return
    failures = {}
    with _locked(folder) as copies:
        copied = {snapshot.id: snapshot for snapshot in copies.snapshots()}
        # One that was sent here to be restored belongs to another host's folder.
        own = {s.id: s for s in link.call(GetSnapshots()).snapshots if s.host == link.host.name}
        for snapshot in copies_to_keep(list((own | copied).values()), keep):
            try:
                if snapshot.id not in copied:
                    _fetch(link, snapshot, copies)
            except SnapshotError as error:
                failures[snapshot.id] = str(error)
        copies.keep_only(copies_to_keep(copies.snapshots(), keep))
    if failures:
        raise NotCopiedError(failures)


def count_text(inventory: Inventory, host: str, needle: "Needle") -> dict[Path, int]:
    """By copy, for those of the host's copies that hold it."""
    from fleetmem.host.erase import files

    folder = folder_of(inventory, host)
    try:
        tops = sorted(folder.glob("*")) if folder else []
        counts = {top: sum(files.count(file, needle) for file in files.files_under(top)) for top in tops}
    except OSError as error:
        raise SnapshotError(str(error)) from error
    return {top: count for top, count in counts.items() if count}


def drop_holding(link: NodeLink, inventory: Inventory, needle: "Needle") -> None:
    """Only once the host's newest snapshot, which is free of the text, has been copied."""
    if (folder := folder_of(inventory, link.host.name)) is None:
        return
    newest = link.call(GetSnapshots()).snapshots[0].id
    fetch(link, newest, folder)
    with _locked(folder) as copies:
        holding = {top.name for top in count_text(inventory, link.host.name, needle)}
        if newest in holding:
            raise SnapshotError("the newest snapshot still holds the text, so no copy was dropped.")
        copies.drop(holding - irreplaceable(copies.snapshots(), holding))


def fetch(link: NodeLink, snapshot_id: str, folder: Path) -> None:
    snapshot = next((s for s in link.call(GetSnapshots()).snapshots if s.id == snapshot_id), None)
    if snapshot is None:
        raise SnapshotError(f"snapshot {snapshot_id} is no longer on the host.")
    with _locked(folder) as copies:
        if not (folder / snapshot.id).exists():
            _fetch(link, snapshot, copies)


@contextmanager
def _locked(folder: Path) -> Iterator[SnapshotFolder]:
    """A command and the running controller may both set out to copy the same snapshot."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield SnapshotFolder(folder)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise SnapshotError(str(error)) from error


def _fetch(link: NodeLink, snapshot: Snapshot, copies: SnapshotFolder) -> None:
    draft = copies.draft(snapshot.id)
    try:
        draft.parent.mkdir(mode=0o700, exist_ok=True)
        for name in snapshot.checksums:
            _fetch_file(link, f"{snapshot.id}/data/{name}", draft / name)
        verify(snapshot, draft)
        copies.seal(snapshot)
    except HostUnreachableError:
        raise
    except (FleetmemError, OSError) as error:
        raise SnapshotError(str(error)) from error
    except KeyboardInterrupt as interrupt:
        interrupt.add_note(
            f"{link.host.name}: snapshot {snapshot.id} is on the host, and was not copied here."
        )
        raise
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)  # gone already, if it was sealed


def find(folder: Path, host: str, snapshot_id: str | None, until: float | None) -> tuple[Snapshot, Path]:
    """A verified copy and its stores. `folder` is a snapshot, a host's snapshots, or the folder of all hosts."""
    if (folder / MANIFEST).exists():
        found = [(read_manifest(folder), folder / "data")]
    else:
        folders = {
            file.parent.parent for pattern in ("*/", "*/*/") for file in folder.glob(pattern + MANIFEST)
        }
        folders = {folder / host} if folder / host in folders and snapshot_id is None else folders
        found = [(s, each.stores(s.id)) for each in map(SnapshotFolder, folders) for s in each.snapshots()]
    found = [
        (s, path)
        for s, path in found
        if snapshot_id in (None, s.id) and (until is None or s.taken_at <= until)
    ]
    snapshot = to_restore([snapshot for snapshot, _ in found])
    if snapshot is None:
        raise BadInputError(f"{folder} holds no such snapshot.")
    if len(hosts := sorted({snapshot.host for snapshot, _ in found})) > 1:
        raise BadInputError(f"{folder} holds snapshots of {' and '.join(hosts)}. Name one host's folder.")
    stores = next(path for candidate, path in found if candidate is snapshot)
    verify(snapshot, stores)
    return snapshot, stores


def send(link: NodeLink, snapshot: Snapshot, stores: Path) -> None:
    """Put a copy among the host's snapshots, in place of any with its id. The node verifies it again."""
    root, draft = link.host.root, f"{snapshot.id}.partial"
    for source in (*(stores / name for name in snapshot.checksums), stores.parent / MANIFEST):
        name = f"{draft}/{source.relative_to(stores.parent)}"
        with source.open("rb") as file:
            for offset in range(0, source.stat().st_size or 1, _PIECE):
                piece = base64.b64encode(file.read(_PIECE)).decode()
                link.remote(transfer.write, _PIECE_TIMEOUT)(root=root, name=name, offset=offset, piece=piece)
    link.remote(transfer.publish, _PIECE_TIMEOUT)(root=root, draft=draft, name=snapshot.id)


def _fetch_file(link: NodeLink, name: str, target: Path) -> None:
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    target.touch(mode=0o600)
    read = link.remote(transfer.read, _PIECE_TIMEOUT)
    with target.open("wb") as file:
        while True:
            piece = read(root=link.host.root, name=name, offset=file.tell(), length=_PIECE)
            if file.write(base64.b64decode(piece)) < _PIECE:
                return
