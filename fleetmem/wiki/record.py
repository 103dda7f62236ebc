"""The hashes of a vault's raw sources. They are kept by the controller, where the agents do not write."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from fleetmem.errors import FleetmemError
from fleetmem.host import durable

FORMAT = 1


def records_folder(state_dir: Path | None) -> Path:
    """By default it is no inventory's, so that a vault has one record wherever the check is run from."""
    return (state_dir.expanduser() if state_dir else platformdirs.user_state_path("fleetmem")) / "wiki"


class RawRecord:
    def __init__(self, folder: Path, vault: str) -> None:
        """`vault` tells it from every other: its real path here, or HOST:PATH."""
        self._vault = vault
        self.file = folder / f"{hashlib.sha256(os.fsencode(vault)).hexdigest()[:16]}.json"

    @contextlib.contextmanager
    def editing(self) -> Iterator[dict[str, str]]:
        """Hashes by path. What the block changes is saved if it ends well."""
        try:
            self.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with open(self.file.with_suffix(".lock"), "w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                before = self._read()
                hashes = dict(before)
                yield hashes
                if hashes != before:
                    content = {"format": FORMAT, "vault": self._vault, "sha256": hashes}
                    durable.write_file(self.file, json.dumps(content, indent=1))
        except OSError as error:
            raise FleetmemError(f"cannot keep {self.file}: {error.strerror}. Try --state-dir.") from error

    def _read(self) -> dict[str, str]:
        if not self.file.exists():
            return {}
        try:
            content = json.loads(self.file.read_bytes())
            if content["format"] > FORMAT:
                raise FleetmemError(f"{self.file} is from a newer fleetmem. Upgrade this one.")
            return dict(content["sha256"].items())
        except (ValueError, KeyError, TypeError, AttributeError):
            raise FleetmemError(
                f"{self.file} is damaged. Restore it, or remove it to take raw/ as it is now."
            ) from None
