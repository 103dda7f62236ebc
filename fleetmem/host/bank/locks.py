"""Who has a bank's stores open, found without taking a lock. Chroma has none, and two writers damage it."""

import fcntl
import glob
import os
import struct

from fleetmem.host.layout import BankFiles
from fleetmem.host.system import processes

_FLOCK = struct.Struct("hhqqi4x")  # type, whence, start, length, pid


def holder(data_dir: str) -> int | None:
    """The holder's pid, or None when the lock is free.

    Closing any descriptor of kuzu_db drops the lock, so the holder itself must never call this.
    """
    try:
        descriptor = os.open(BankFiles(data_dir).kuzu, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0))
    finally:
        os.close(descriptor)
    kind, _, _, _, pid = _FLOCK.unpack(answer)
    return None if kind == fcntl.F_UNLCK else int(pid)


def writers(data_dir: str) -> list[int]:
    files = BankFiles(data_dir)
    paths = {str(file.resolve()) for file in (files.chroma, files.rows, files.vectors / ".lock")}  # Qdrant's
    links = {pid: glob.glob(f"/proc/{pid}/fd/*") for pid in processes.holders(paths)}
    return [pid for pid in links if any(_is_writable_link(link, paths) for link in links[pid])]


def _is_writable_link(link: str, paths: set[str]) -> bool:
    """The mode of a descriptor's link in /proc is that of the descriptor."""
    try:
        return os.readlink(link) in paths and bool(os.lstat(link).st_mode & 0o200)
    except OSError:  # closed since the listing
        return False
