"""Who has Chroma's file open for writing. It has no lock, and two writers damage it."""

import os

from fleetmem.host import processes
from fleetmem.host.layout import BankFiles


def chroma_writers(data_dir: str) -> list[int]:
    path = str(BankFiles(data_dir).chroma.resolve())
    return [pid for pid in processes.holders({path}) if _writes(pid, path)]


def _writes(pid: int, path: str) -> bool:
    """The mode of a descriptor's link in /proc is that of the descriptor."""
    try:
        links = [f"/proc/{pid}/fd/{descriptor}" for descriptor in os.listdir(f"/proc/{pid}/fd")]
    except OSError:  # it has ended
        return False
    return any(_is_writable_link(link, path) for link in links)


def _is_writable_link(link: str, path: str) -> bool:
    try:
        return os.readlink(link) == path and bool(os.lstat(link).st_mode & 0o200)
    except OSError:  # closed since the listing
        return False
