"""Which process holds a port or a file, from /proc."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

_LISTENING = "0A"
# 127.0.0.1, and the addresses that include it, as /proc/net/tcp and tcp6 spell them.
_COVERS_LOOPBACK = {"0100007F", "00000000", "0" * 32, "0000000000000000FFFF00000100007F"}
_PLAIN_WORD = re.compile(r"[\w./:@+-]{1,200}")
_SECRET_OPTION = re.compile(r"-.*(key|token|secret|passw).*", re.IGNORECASE)


class ProcessFacts(TypedDict):
    pid: int | None  # None for another user's process
    command: str


def describe(pid: int) -> ProcessFacts:
    """A process and the start of its command, cut before anything that could be a secret."""
    try:
        words = command_words(pid)
    except OSError:
        return {"pid": pid, "command": "a process that cannot be seen from here"}
    shown = words[:1]
    for word in words[1:4]:
        if not _PLAIN_WORD.fullmatch(word) or _SECRET_OPTION.fullmatch(word) or "://" in word:
            break
        shown.append(word)
    return {"pid": pid, "command": " ".join(shown) + (" ..." if len(shown) < len(words) else "")}


def port_holder(port: int, likely: int | None = None) -> ProcessFacts | None:
    """Who listens on a loopback port. Naming the `likely` pid saves a search of all processes."""
    sockets, of_likely = set(), _open_files(likely) if likely is not None else set()
    for inode in _listening_inodes(port):
        sockets.add(f"socket:[{inode}]")
        if likely is not None and sockets & of_likely:
            return describe(likely)
    if not sockets:
        return None
    pid = next(holders(sockets), None)
    return {"pid": None, "command": "another user's process"} if pid is None else describe(pid)


def holders(names: set[str]) -> Iterator[int]:
    """The visible processes that have one of these open."""
    return (pid for pid in all_pids() if names & _open_files(pid))


def all_pids() -> list[int]:
    return sorted(int(entry) for entry in os.listdir("/proc") if entry.isdigit())


def command_words(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").rstrip("\0").split("\0")


def _listening_inodes(port: int) -> Iterator[str]:
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        # In small reads: listeners come first, and for the rest the kernel walks all its table of connections.
        with table.open("rb", buffering=256) as lines:
            next(lines)
            for fields in (line.decode().split() for line in lines):
                address, hex_port = fields[1].split(":")
                if fields[3] == _LISTENING and int(hex_port, 16) == port and address in _COVERS_LOOPBACK:
                    yield fields[9]


def _open_files(pid: int) -> set[str]:
    names = set()
    try:
        descriptors = os.listdir(f"/proc/{pid}/fd")
    except OSError:  # it has ended, or is another user's
        return set()
    for descriptor in descriptors:
        try:
            names.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
        except OSError:  # closed since the listing
            continue
    return names
