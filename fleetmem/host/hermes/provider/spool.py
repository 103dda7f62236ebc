"""The spool: each write rests in a private file of the profile's home until the gate has it.

It needs no lock. Whoever sends goes from the oldest file on, and the gate takes each key once.
"""

import json
import logging
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from .gate import Gate, ProviderError

FOLDER, FORMAT = "fleetmem/spool", 1
MOST_WRITES, MOST_BYTES = 2000, 32 * 2**20
SEND_TIMEOUT = 3.0  # Hermes waits 5 s for a provider when it exits
_NEVER_TAKEN = (400, 413)
logger = logging.getLogger(__name__)

Write = dict[str, Any]


def new_write(route: str, body: dict[str, Any]) -> Write:
    return {"format": FORMAT, "key": f"fleetmem-{secrets.token_hex(16)}", "route": route, "body": body}


def send(gate: Gate, write: Write) -> None:
    if gate.post(write["route"], write["body"], SEND_TIMEOUT, write["key"]).get("success") is not True:
        raise ProviderError("what answered is not a gate")


class Spool:
    def __init__(self, home: Path) -> None:
        self.folder = home / FOLDER

    def add(self, write: Write) -> None:
        """It is on disk when this returns. A full spool keeps what it has."""
        content = json.dumps(write).encode()
        partial = self.folder / f"{time.time_ns():020}-{write['key']}.partial"
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            sizes = list(self._sizes())
            if len(sizes) >= MOST_WRITES or sum(sizes) + len(content) > MOST_BYTES:
                raise ProviderError(f"{self.folder} is full")
            with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            partial.rename(partial.with_suffix(".json"))
            listing = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(listing)
            finally:
                os.close(listing)
        except OSError as error:
            with suppress(OSError):  # it may never have been made
                partial.unlink()
            raise ProviderError(f"cannot write in {self.folder}: {error.strerror}") from None

    def files(self, suffix: str = ".json") -> list[Path]:
        """Oldest first. Those that cannot be sent end in `.refused`."""
        try:
            return sorted(file for file in self.folder.iterdir() if file.suffix == suffix)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise ProviderError(f"cannot read {self.folder}: {error.strerror}") from None

    def waiting(self) -> Iterator[tuple[Path, Write | None]]:
        """None stands for a damaged file."""
        for file in self.files():
            try:
                write = json.loads(file.read_bytes())
                if write["format"] != FORMAT:
                    raise ProviderError(f"{file} is from a newer fleetmem")
                whole = {"key": str(write["key"]), "route": str(write["route"]), "body": dict(write["body"])}
            except FileNotFoundError:  # another process has just sent it
                continue
            except OSError as error:
                raise ProviderError(f"cannot read {file}: {error.strerror}") from None
            except (ValueError, KeyError, TypeError):
                whole = {}
            yield file, whole or None

    def drain(self, gate: Gate) -> int:
        """Returns how many the gate took, or raises if any has to wait. No write holds up others by its own fault."""
        taken, forbidden = 0, None
        for file, write in self.waiting():
            try:
                if write is None:
                    raise ProviderError("it is damaged", 400)
                send(gate, write)
            except ProviderError as error:
                if error.status == 403:  # its ids may be from before a change
                    forbidden = error
                elif error.status in _NEVER_TAKEN:
                    logger.error("fleetmem sets %s aside: %s", file, error)
                    _take_out(file, to=file.with_suffix(".refused"))
                else:
                    raise
            else:
                _take_out(file)
                taken += 1
        if forbidden:
            raise forbidden
        return taken

    def _sizes(self) -> Iterator[int]:
        for file in self.folder.iterdir():
            with suppress(FileNotFoundError):  # it has just been sent
                yield file.stat().st_size


def _take_out(file: Path, to: Path | None = None) -> None:
    try:
        with suppress(FileNotFoundError):  # another process was quicker
            file.rename(to) if to else file.unlink()
    except OSError as error:
        raise ProviderError(f"cannot remove {file}: {error.strerror}") from None
