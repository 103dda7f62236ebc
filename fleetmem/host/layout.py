"""Where fleetmem keeps its files on a host."""

import os
from pathlib import Path

CONTROL_SOCKET = "control.sock"


def expand(path: str) -> Path:
    return Path(os.path.expanduser(path))


class Layout:
    """Everything under a host's `root`."""

    def __init__(self, root: str | Path) -> None:
        self.root = expand(str(root))
        self.applied = self.root / "applied.json"
        self.downed = self.root / "downed"
        self.launch = self.root / "launch.json"
        self.rollback_point = self.root / "rollout.json"
        self.holdings = self.root / "holdings.json"
        self.tokens = self.root / "tokens.json"
        self.journal = self.root / "journal.db"
        self.catalog = self.root / "catalog.db"
        self.replica = self.root / "replica.json"
        self.recovery = self.root / "recovery"
        self.snapshots = self.root / "snapshots"
        self.environments = self.root / "environments"
        self.log = self.root / "logs" / "node.log"
        self.run = self.root / "run"
        self.node_lock = self.run / "node.lock"
        self.launch_lock = self.run / "launch.lock"
        self.lease = self.run / "lease.json"
        self.lease_lock = self.run / "lease.lock"
        self.crashes = self.run / "crashes"
        self.runner_home = self.run / "home"

    def create(self) -> None:
        for folder in (self.root, self.run, self.runner_home, self.log.parent, self.snapshots):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)


class BankFiles:
    """Hy-Memory's data folder. `stores` is what a snapshot holds."""

    def __init__(self, data_dir: str | Path) -> None:
        self.folder = expand(str(data_dir))
        self.stores = self.folder / "data"
        self.vectors = self.stores / "vector_db"
        self.chroma = self.vectors / "chroma.sqlite3"
        self.rows = self.vectors / "fleetmem_rows.db"  # for every store but embedded Chroma
        self.kuzu = self.stores / "kuzu_db"
        self.label = self.stores / "fleetmem-bank.json"

    @property
    def record(self) -> Path:
        """The SQLite file that has the rows."""
        return self.rows if self.rows.exists() else self.chroma
