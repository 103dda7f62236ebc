"""Where secrets rest on a host: a folder in memory, which does not outlive a reboot, and `host-file:` files."""

import os
import stat
from pathlib import Path

from fleetmem.host.layout import expand
from fleetmem.host.saved_text import decoded


def runtime_folder() -> Path | None:
    """None on a host with no private folder in memory."""
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines())
    in_memory = {mount[1] for mount in mounts if mount[2] in ("tmpfs", "ramfs")}
    for mount in (f"/run/user/{os.getuid()}", "/dev/shm"):
        folder = Path(mount, f"fleetmem-{os.getuid()}")
        if mount in in_memory and os.access(mount, os.W_OK):
            if not os.path.lexists(folder):
                folder.mkdir(mode=0o700, exist_ok=True)
            if is_private(folder):  # anyone may have made it first, in /dev/shm
                return folder
    return None


def is_private(folder: Path) -> bool:
    try:
        found = folder.lstat()
    except OSError:
        return False
    return stat.S_ISDIR(found.st_mode) and found.st_uid == os.getuid() and not found.st_mode & 0o077


def read_secret(path: str) -> str | None:
    """None if the file is missing, blank, not text or not this user's. Every caller reports that."""
    try:
        text = decoded(expand(path).read_bytes())
    except (OSError, UnicodeError):
        return None
    return text.rstrip("\n") if text.strip() and "\0" not in text else None
