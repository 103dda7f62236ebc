"""Copies the stores while they are in use, and puts a copy in their place by renames that survive a crash."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from fleetmem.host import durable
from fleetmem.host.bank import census
from fleetmem.host.layout import BankFiles
from fleetmem.host.sqlite_files import open_database
from fleetmem.protocol.windows import Snapshot, SpaceNeeded
from fleetmem.snapshots.folder import SnapshotError, SnapshotFolder, verify

# A file's time is only as fine as the kernel's tick, or its file system: a younger file may change unseen.
_SETTLED_NS = 2 * 10**9


def require_space(folder: Path, size: int) -> None:
    free, needed = shutil.disk_usage(folder).free, SpaceNeeded(size).to_copy
    if free < needed:
        raise SnapshotError(
            f"{folder} has {free // 2**20} MiB free, and a copy of the bank needs {needed // 2**20} MiB"
        )


class Copy:
    def __init__(self, source: Path, target: Path) -> None:
        self._source = source
        self._target = target
        self._copied: dict[Path, tuple[int, ...] | None] = {}

    def catch_up(self) -> None:
        """Copy what has changed since the last call. Only a call made with no writer leaves a whole copy."""
        self._target.mkdir(mode=0o700, parents=True, exist_ok=True)
        names = {
            Path(folder, name).relative_to(self._source)
            for folder, _, files in os.walk(self._source, onerror=_raise_unless_gone, followlinks=True)
            for name in files
        }
        for name in names | set(self._copied):
            try:
                self._copy(name)
            except FileNotFoundError:  # a side file that has been folded in
                (self._target / name).unlink(missing_ok=True)
                self._copied.pop(name, None)

    def _copy(self, name: Path) -> None:
        found = (self._source / name).stat()
        stamp = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        if self._copied.get(name) != stamp:
            settled = time.time_ns() - found.st_ctime_ns > _SETTLED_NS
            (self._target / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self._source / name, self._target / name)
            self._copied[name] = stamp if settled else None


def _raise_unless_gone(error: OSError) -> None:
    """Left to itself, a walk passes over a folder that it may not list, and the snapshot would lack it."""
    if not isinstance(error, FileNotFoundError):
        raise error


def require_sound(copy: BankFiles) -> None:
    """A copy of a ruined bank must not become the newest snapshot, and push the good ones out."""
    if census.stock_kind(copy):
        return  # the runner reads every row of it, and has just done so or is about to
    try:
        with closing(open_database(copy.record, "rw")) as db:
            (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        finding = str(error)
    if finding != "ok":
        what = "the rows file" if copy.rows.exists() else "Chroma's file"
        raise SnapshotError(f"{what} is damaged ({finding}), so no snapshot was kept")


class Swap:
    def __init__(self, bank: BankFiles, window_id: str) -> None:
        self._stores = bank.stores
        self._staged = bank.folder / "data.incoming"
        self._workshop = bank.folder / "workshop"
        self.replaced = bank.folder / f"data.replaced-{window_id}"

    def stage(self, snapshots: SnapshotFolder, snapshot: Snapshot) -> None:
        """The slow part, which is safe while a runner serves."""
        self.discard_staged()
        self._staged.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        require_space(self._staged.parent, snapshot.size)
        shutil.copytree(snapshots.stores(snapshot.id), self._staged)
        verify(snapshot, self._staged)
        durable.sync_tree(self._staged)

    def open_workshop(self) -> Path:
        """A data folder whose stores are the staged ones, for a runner to work in."""
        self._workshop.mkdir(mode=0o700)
        (self._workshop / self._stores.name).symlink_to(Path("..", self._staged.name))
        return self._workshop

    def close_workshop(self) -> None:
        _remove(self._workshop)

    def switch(self) -> None:
        self._stores.mkdir(exist_ok=True)  # so that `replaced` always marks a switch that has begun
        _remove(self.replaced)
        durable.rename(self._stores, self.replaced)
        durable.rename(self._staged, self._stores)

    def switch_back(self) -> None:
        self.discard_staged()
        if self.replaced.exists():
            _remove(self._stores)
            durable.rename(self.replaced, self._stores)

    def discard_staged(self) -> None:
        self.close_workshop()
        _remove(self._staged)

    def discard_replaced(self) -> None:
        _remove(self.replaced)


def _remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)
