"""The node's secrets: in memory, and on tmpfs so that they outlive a restart of the node but not a reboot."""

import hashlib
import json
import logging
from collections.abc import Iterable, Mapping
from pathlib import Path

from fleetmem.host import durable
from fleetmem.host.system.secrets import read_secret, runtime_folder
from fleetmem.protocol.spec import HOST_FILE_PREFIX, NO_KEY

FORMAT = 1
logger = logging.getLogger(__name__)


def runtime_file(root: Path) -> Path | None:
    """Where this root's secrets may rest, or None on a host with no private folder in memory."""
    if folder := runtime_folder():
        return folder / f"{hashlib.sha256(bytes(root)).hexdigest()[:16]}.json"
    logger.warning("no private tmpfs folder: after a restart, this node will wait for its secrets again")
    return None


def _resting_secrets(file: Path) -> dict[str, str]:
    """A file that cannot be used must not keep the gate shut: the controller gives the secrets again."""
    try:
        content = json.loads(file.read_bytes())
        if content["format"] == FORMAT:
            return dict(content["secrets"])
        why = "is from a newer fleetmem"
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, KeyError, TypeError) as error:
        why = f"cannot be read ({type(error).__name__})"
    logger.error("%s %s, so this node waits for its secrets again", file, why)
    return {}


class Keyring:
    def __init__(self, file: Path | None) -> None:
        self._file = file
        self._injected: dict[str, str] = _resting_secrets(file) if file else {}

    def get(self, reference: str) -> str | None:
        if reference == NO_KEY:
            return NO_KEY
        if not reference.startswith(HOST_FILE_PREFIX):
            return self._injected.get(reference)
        return read_secret(reference.removeprefix(HOST_FILE_PREFIX))

    def values(self, references: Iterable[str]) -> set[str]:
        """All that were injected, and those that the references name on the host."""
        return {*self._injected.values(), *filter(None, map(self.get, references))}

    def missing(self, references: Iterable[str]) -> tuple[str, ...]:
        return tuple(reference for reference in references if self.get(reference) is None)

    def differs(self, secrets: Mapping[str, str]) -> bool:
        return any(self._injected.get(reference) != value for reference, value in secrets.items())

    def inject(self, secrets: Mapping[str, str]) -> bool:
        """Returns whether anything was new."""
        if not self.differs(secrets):
            return False
        self._injected |= secrets
        if self._file:
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            durable.write_file(self._file, json.dumps({"format": FORMAT, "secrets": self._injected}))
        return True

    def erase(self) -> None:
        self._injected = {}
        if self._file:
            self._file.unlink(missing_ok=True)
