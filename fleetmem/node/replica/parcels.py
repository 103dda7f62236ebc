"""Packs and unpacks what a replica carries beside the journal: snapshots, Hermes's files and the archive."""

import hashlib
import json
import shutil
import sqlite3
import tarfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from pydantic import ValidationError

from fleetmem.host.layout import expand
from fleetmem.host.sqlite_files import open_database
from fleetmem.node.replica.contents import snapshot_part
from fleetmem.node.replica.errors import DamagedError
from fleetmem.node.replica.store import Store
from fleetmem.protocol.windows import Snapshot
from fleetmem.snapshots.folder import SnapshotFolder, verify


def send_stores(store: Store, snapshot: Snapshot, snapshots: SnapshotFolder) -> None:
    folder = snapshots.stores(snapshot.id)
    verify(snapshot, folder)
    with _packing(store, snapshot_part(snapshot.id, "stores")) as tar:
        for name in snapshot.checksums:
            tar.add(folder / name, name)


def send_manifest(store: Store, snapshot: Snapshot) -> None:
    with store.writing(snapshot_part(snapshot.id, "manifest")) as out:
        out.write(snapshot.model_dump_json().encode())


def read_manifest(store: Store, snapshot_id: str) -> Snapshot:
    try:
        return Snapshot.model_validate_json(store.reading(snapshot_part(snapshot_id, "manifest")).read())
    except ValidationError:
        raise DamagedError(f"the manifest of snapshot {snapshot_id} is from a newer fleetmem") from None


def fetch_snapshot(store: Store, snapshot: Snapshot, snapshots: SnapshotFolder) -> None:
    draft = snapshots.draft(snapshot.id)
    unpack(store.reading(snapshot_part(snapshot.id, "stores")), draft)
    verify(snapshot, draft)
    snapshots.seal(snapshot)


def send_hermes(store: Store, snapshot_id: str, root: Path | None, scratch: Path) -> list[str]:
    """Those of the profiles that were applied under the root. Returns why each that is left out is."""
    faults = []
    with _packing(store, snapshot_part(snapshot_id, "hermes")) as tar:
        for record in sorted(root.glob("profiles/*.json")) if root else ():
            try:
                spec = json.loads(record.read_bytes())["spec"]
                agent, home = spec["agent"], expand(spec["home"])
            except (OSError, ValueError, KeyError, TypeError):
                faults.append(f"{record} is damaged, so that agent's Hermes files are not in the replica")
                continue
            for file in _memory_files_and_sessions(home):
                try:  # by way of a copy, since Hermes may change it meanwhile
                    (copy_database if file.name == "state.db" else shutil.copyfile)(file, scratch)
                except (OSError, sqlite3.Error) as error:
                    faults.append(f"{file} is not in the replica: {error}")
                else:
                    tar.add(scratch, f"{agent}/{file.relative_to(home)}")
    return faults


def _memory_files_and_sessions(home: Path) -> list[Path]:
    """The rest of a home may hold keys, as may the dump of a failed request."""
    found = sorted([*home.glob("memories/*.md"), *home.glob("sessions/**/*"), home / "state.db"])
    return [file for file in found if file.is_file() and not file.name.startswith("request_dump")]


def archive_digest(archive: Path) -> str:
    """The file itself changes at every look at the memory files."""
    digest = hashlib.sha256()
    with closing(open_database(archive, timeout=30)) as db:
        has_entries = db.execute("PRAGMA user_version").fetchone()[0]
        for row in db.execute("SELECT * FROM entries") if has_entries else ():
            digest.update(repr(row).encode())
    return digest.hexdigest()


def send_archive(store: Store, name: str, archive: Path, scratch: Path) -> None:
    copy_database(archive, scratch)
    with scratch.open("rb") as file, store.writing(name) as out:
        shutil.copyfileobj(file, out)


def copy_database(source: Path, target: Path) -> None:
    """As it is at one moment, while its owner goes on writing."""
    target.unlink(missing_ok=True)
    with closing(open_database(source, timeout=30)) as live, closing(sqlite3.connect(target)) as copy:
        live.backup(copy)


def unpack(stream: IO[bytes], folder: Path) -> None:
    """Only plain files, and only into the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            if not member.isfile() or member.name.startswith("/") or ".." in member.name.split("/"):
                raise DamagedError("the replica holds a file that lies outside its folder")
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / member.name).open("wb") as file:
                shutil.copyfileobj(tar.extractfile(member) or stream, file)


@contextmanager
def _packing(store: Store, name: str) -> Iterator[tarfile.TarFile]:
    with store.writing(name) as out, tarfile.open(fileobj=out, mode="w|", dereference=True) as tar:
        yield tar
