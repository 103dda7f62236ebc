"""What an attempt is about to change, on disk before it changes. One file for each open attempt."""

import hashlib
import json
import os
import threading
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any

from ..errors import StartCheck, StartError

FORMAT = 1

Key = tuple[str, ...]  # a kind ("row", "node" or "edges"), then what names one thing of that kind


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def encode_time(value: datetime) -> dict[str, str]:
    return {"$time": value.isoformat()}


def decode_time(value: dict[str, Any]) -> Any:
    return datetime.fromisoformat(value["$time"]) if "$time" in value else value


class UndoLog:
    def __init__(self, folder: Path, attempt_id: str) -> None:
        self.attempt_id = attempt_id
        self.images: dict[Key, Any] = {}  # each thing as the attempt first found it; None if it was absent
        self.implied: dict[Key, None] = {}  # the edges of nodes that it made, which go with them
        self._path = folder / f"{hashlib.sha256(attempt_id.encode()).hexdigest()[:32]}.jsonl"
        self._lock = threading.Lock()
        self._size = 0

    def keep(self, images: Iterable[tuple[Key, Any]]) -> None:
        with self._lock:
            new = {key: image for key, image in images if key not in self.images}
            if not new:
                return
            line = {"format": FORMAT, "attempt_id": self.attempt_id, "images": list(new.items())}
            encoded = json.dumps(line, default=encode_time).encode() + b"\n"
            with open(self._path, "ab") as file:
                file.truncate(self._size)  # a full disk may have left half a line
                file.write(encoded)
                file.flush()
                os.fdatasync(file.fileno())
            if not self._size:
                sync_folder(self._path.parent)
            self._size += len(encoded)
            self.images.update(new)

    def of_kind(self, kind: str) -> dict[Key, Any]:
        return {key[1:]: image for key, image in self.images.items() if key[0] == kind}

    def erase(self) -> None:
        if self._path.exists():
            self._path.unlink()
            # A log that came back after a power cut would undo the writes that followed it.
            sync_folder(self._path.parent)

    @classmethod
    def left_in(cls, folder: Path) -> list["UndoLog"]:
        """The logs of an earlier runner, newest first."""
        paths = sorted(folder.glob("*.jsonl"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
        return [cls._read(path) for path in paths]

    @classmethod
    def _read(cls, path: Path) -> "UndoLog":
        log = cls(path.parent, "")
        log._path = path
        # What follows the last newline was cut short, so the change that it announced never began.
        for text in path.read_bytes().split(b"\n")[:-1]:
            try:
                line = json.loads(text, object_hook=decode_time)
                if line["format"] > FORMAT:
                    raise StartError(
                        StartCheck.VERSION, f"{path} is from a newer fleetmem. Upgrade fleetmem."
                    )
                log.attempt_id = line["attempt_id"]
                log.images.update((tuple(key), image) for key, image in line["images"])
            except (ValueError, KeyError, TypeError) as error:
                message = f"the undo log {path} is damaged, so a write may be half stored. Restore the bank."
                raise StartError(StartCheck.SIDECAR, message) from error
        return log
