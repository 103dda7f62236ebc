"""What a node remembers of its replica, in a file under its root."""

import logging
import secrets
from pathlib import Path
from typing import Any

from fleetmem.host.call import HostError
from fleetmem.host.node import records
from fleetmem.node.replica.contents import Label
from fleetmem.protocol.wire import Wire

logger = logging.getLogger(__name__)


class ReplicaState(Wire):
    owner: str = ""  # this root's mark on its generations
    takes_over: bool = False  # the operator has put this machine in the place of whichever wrote there before
    label: Label | None = None  # the replica's, so that it can be written again
    read_back: dict[str, float] = {}  # when each part was last found whole
    archive: str = ""  # the generation and the digest of the archive as it was last sent
    left_out: list[str] = []  # why some of Hermes's files did not go with the newest snapshot
    mended: tuple[float, str] | None = None


class Record:
    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            self.now = ReplicaState.model_validate(records.read(path) or {})
        except (HostError, ValueError) as error:
            logger.error("this node no longer knows which generations of its replica are its own: %s", error)
            self.now = ReplicaState()

    def owner(self) -> str:
        if not self.now.owner:
            self.change(owner=secrets.token_hex(6))
        return self.now.owner

    def forget_reading(self, part: str) -> None:
        self.change(read_back={key: at for key, at in self.now.read_back.items() if key != part})

    def change(self, **changes: Any) -> None:
        changed = self.now.model_copy(update=changes)
        records.write(self._path, changed.model_dump())
        self.now = changed
