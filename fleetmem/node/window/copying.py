"""Copies the stores in two passes, so that little is left to do while they are closed."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from fleetmem.host.layout import BankFiles
from fleetmem.protocol.disk_space import SpaceNeeded
from fleetmem.snapshots.folder import SnapshotError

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
    try:
        with closing(sqlite3.connect(f"{copy.chroma.absolute().as_uri()}?mode=rw", uri=True)) as db:
            (finding,) = db.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        finding = str(error)
    if finding != "ok":
        raise SnapshotError(f"Chroma's file is damaged ({finding}), so no snapshot was kept")
