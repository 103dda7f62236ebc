"""The inventory in force: the last good one, read again whenever one of its files changes."""

import hashlib
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.inventory.load import load_inventory


class InventorySource:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._fingerprint = self._read_fingerprint()
        self.inventory = load_inventory(path)
        self.errors: str | None = None

    def reload(self) -> bool:
        """True when another inventory has come into force."""
        fingerprint = self._read_fingerprint()
        # A broken one is tried at every pass: the fault may lie in a file that it names.
        if fingerprint == self._fingerprint and self.errors is None:
            return False
        self._fingerprint = fingerprint
        try:
            inventory = load_inventory(self._path)
        except BadInputError as error:
            self.errors = str(error)
            return False
        changed, self.inventory, self.errors = inventory != self.inventory, inventory, None
        return changed

    def _read_fingerprint(self) -> bytes:
        digest = hashlib.sha256()
        for file in (self._path, *sorted((self._path.parent / "policies").glob("*"))):
            try:
                content = file.read_bytes()
            except OSError as error:
                content = str(error).encode()
            digest.update(bytes(file) + b"\0" + content + b"\0")
        return digest.digest()
