"""Puts a snapshot in the bank's place, by renames that can be finished or undone after a crash."""

import shutil
from pathlib import Path

from fleetmem.host import durable
from fleetmem.host.layout import BankFiles
from fleetmem.node.window.copying import require_space
from fleetmem.protocol.windows import Snapshot
from fleetmem.snapshots.folder import SnapshotFolder, verify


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
        _remove(self._workshop)
        _remove(self._staged)

    def discard_replaced(self) -> None:
        _remove(self.replaced)


def _remove(folder: Path) -> None:
    if folder.is_symlink():
        folder.unlink()
    elif folder.exists():
        shutil.rmtree(folder)
