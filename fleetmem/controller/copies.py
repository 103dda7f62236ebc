"""Copies of snapshots on the controller: fetched after a window, and sent back for a restore."""

import base64
import shutil
from pathlib import Path

from fleetmem.controller.link import NodeLink
from fleetmem.errors import BadInputError
from fleetmem.protocol.requests import GetSnapshots
from fleetmem.protocol.windows import Retention, Snapshot
from fleetmem.snapshots.shelf import MANIFEST, Shelf, SnapshotError, read_manifest, verify

_PIECE = 8 * 2**20
_PIECE_PATIENCE = 300.0


def fetch(link: NodeLink, snapshot_id: str, folder: Path, keep: Retention | None) -> None:
    snapshot = next((s for s in link.call(GetSnapshots()).snapshots if s.id == snapshot_id), None)
    if snapshot is None:
        raise SnapshotError(f"snapshot {snapshot_id} is no longer on the host.")
    shelf = Shelf(folder)
    draft = shelf.draft(snapshot.id)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.parent.mkdir(mode=0o700, exist_ok=True)
        for name in snapshot.checksums:
            _fetch_file(link, f"{snapshot.id}/data/{name}", draft / name)
        verify(snapshot, draft)
        shelf.seal(snapshot)
        if keep:
            shelf.prune(keep)
    except OSError as error:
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
        shelves = {
            file.parent.parent for pattern in ("*/", "*/*/") for file in folder.glob(pattern + MANIFEST)
        }
        shelves = {folder / host} if folder / host in shelves and snapshot_id is None else shelves
        found = [(s, shelf.stores(s.id)) for shelf in map(Shelf, shelves) for s in shelf.snapshots()]
    found = [
        (s, path)
        for s, path in found
        if snapshot_id in (None, s.id) and (until is None or s.taken_at <= until)
    ]
    if not found:
        raise BadInputError(f"{folder} holds no such snapshot.")
    if len(hosts := sorted({snapshot.host for snapshot, _ in found})) > 1:
        raise BadInputError(f"{folder} holds snapshots of {' and '.join(hosts)}. Name one host's folder.")
    snapshot, stores = max(found, key=lambda pair: pair[0].taken_at)
    verify(snapshot, stores)
    return snapshot, stores


def send(link: NodeLink, snapshot: Snapshot, stores: Path) -> None:
    """Put a copy on the host's shelf, in place of any with its id. The node verifies it again."""
    root, draft = link.host.root, f"{snapshot.id}.partial"
    for source in (*(stores / name for name in snapshot.checksums), stores.parent / MANIFEST):
        name = f"{draft}/{source.relative_to(stores.parent)}"
        with source.open("rb") as file:
            for offset in range(0, source.stat().st_size or 1, _PIECE):
                piece = base64.b64encode(file.read(_PIECE)).decode()
                link.errand(
                    "transfer.write", _PIECE_PATIENCE, root=root, name=name, offset=offset, piece=piece
                )
    link.errand("transfer.publish", _PIECE_PATIENCE, root=root, draft=draft, name=snapshot.id)


def _fetch_file(link: NodeLink, name: str, target: Path) -> None:
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    target.touch(mode=0o600)
    with target.open("wb") as file:
        while True:
            arguments = {"root": link.host.root, "name": name, "offset": file.tell(), "length": _PIECE}
            if (
                file.write(base64.b64decode(link.errand("transfer.read", _PIECE_PATIENCE, **arguments)))
                < _PIECE
            ):
                return
