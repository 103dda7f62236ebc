"""Carries a Hermes home to another host or folder, some pieces at a time."""

import base64
import hashlib
import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import TypedDict

from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.erase.files import files_under, is_database
from fleetmem.host.layout import expand

# In the default home: Hermes's own installation, and the homes of other profiles.
NOT_OF_A_PROFILE = ("hermes-agent", "node", "bin", "profiles")
_OF_A_PROCESS = re.compile(r"(\.pid|\.lock|-wal|-shm|\.moving|^gateway_state\.json)$")


class Piece(TypedDict):
    name: str
    mode: int
    offset: int
    content: str


def resolved(home: str) -> str:
    return str(expand(home).resolve())


def has_memories(home: str) -> bool:
    folder = expand(home)
    return any(file.stat().st_size for file in (*folder.glob("memories/*.md"), *folder.glob("state.db")))


def listing(home: str) -> list[str]:
    """Each database is copied as it is at this moment, since Hermes may go on writing."""
    folder = expand(home)
    files = [
        file
        for file in files_under(folder, {folder / name for name in NOT_OF_A_PROFILE})
        if not _OF_A_PROCESS.search(file.name)
    ]
    for file in filter(is_database, files):
        _still(file).unlink(missing_ok=True)
        _still(file).touch(mode=0o600)
        try:
            with (
                closing(sqlite3.connect(file, timeout=30)) as live,
                closing(sqlite3.connect(_still(file))) as copy,
            ):
                live.backup(copy)
        except sqlite3.Error as error:
            raise HostError(f"cannot read {file}: {error}") from None
    return [str(file.relative_to(folder)) for file in files]


def read(home: str, names: list[str], offset: int, budget: int) -> list[Piece]:
    """From an offset in the first file on. Unless the budget is used up, the last file's piece is its last."""
    pieces: list[Piece] = []
    for name in names:
        file = expand(home) / name
        try:
            with (_still(file) if _still(file).exists() else file).open("rb") as stream:
                stream.seek(offset)
                content, mode = stream.read(budget), file.stat().st_mode & 0o777
        except FileNotFoundError:  # such as a spooled write that has just been sent
            continue
        finally:
            start, offset = offset, 0
        pieces.append(
            {"name": name, "mode": mode, "offset": start, "content": base64.b64encode(content).decode()}
        )
        if not (budget := budget - len(content)):
            break
    return pieces


def tidy(home: str, names: list[str]) -> None:
    for name in names:
        _still(expand(home) / name).unlink(missing_ok=True)


def write(home: str, pieces: list[Piece]) -> None:
    for piece in pieces:
        file = expand(home) / piece["name"]
        if not file.resolve().is_relative_to(expand(home).resolve()):
            raise HostError(f"{file} leads out of {home}")
        for folder in reversed(file.parents):
            if not folder.exists():
                folder.mkdir(mode=0o700)
                _own_like_its_folder(folder)
        with open(os.open(file, os.O_WRONLY | os.O_CREAT, piece["mode"] | 0o200), "wb") as stream:
            stream.seek(piece["offset"])
            stream.write(base64.b64decode(piece["content"]))
            stream.truncate()
        _own_like_its_folder(file)
        durable.sync(file)


def checksums(home: str, names: list[str]) -> dict[str, str]:
    found = {}
    for name in names:
        with (expand(home) / name).open("rb") as stream:
            found[name] = hashlib.file_digest(stream, "sha256").hexdigest()
    for folder in {(expand(home) / name).parent for name in names}:
        durable.sync(folder)
    return found


def _still(database: Path) -> Path:
    return database.with_name(f".{database.name}.moving")


def _own_like_its_folder(path: Path) -> None:
    """For a controller that logs in as root, and a Hermes that runs as someone else."""
    if os.getuid() == 0:
        owner = path.parent.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
