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
    sockets, of_likely = set(), _visible_files(likely) if likely is not None else set()
    for socket, address, its_port in listeners():
        if its_port == port and address in _COVERS_LOOPBACK:
            if likely is not None and socket in of_likely:
                return describe(likely)
            sockets.add(socket)
    if not sockets:
        return None
    pid = next(holders(sockets), None)
    return {"pid": None, "command": "another user's process"} if pid is None else describe(pid)


def holders(names: set[str]) -> Iterator[int]:
    """The visible processes that have one of these open."""
    return (pid for pid in all_pids() if names & _visible_files(pid))


def all_pids() -> list[int]:
    return sorted(int(entry) for entry in os.listdir("/proc") if entry.isdigit())


def command_words(pid: int) -> list[str]:
    return Path(f"/proc/{pid}/cmdline").read_bytes().decode(errors="replace").rstrip("\0").split("\0")


def stat_fields(pid: int) -> list[str]:
    """The fields after the process's name, which may itself hold spaces and brackets."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


def listeners() -> Iterator[tuple[str, str, int]]:
    """Each listening socket's name among open files, its address in hexadecimal, and its port."""
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        # In small reads: listeners come first, and for the rest the kernel walks all its table of connections.
        with table.open("rb", buffering=256) as lines:
            next(lines)
            for fields in (line.decode().split() for line in lines):
                if fields[3] == _LISTENING:
                    address, hex_port = fields[1].split(":")
                    yield f"socket:[{fields[9]}]", address, int(hex_port, 16)


def open_files(pid: int) -> Iterator[str]:
    """Raises OSError if the process has ended, or is another user's."""
    for descriptor in os.listdir(f"/proc/{pid}/fd"):
        try:
            yield os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except PermissionError:
            raise
        except OSError:  # closed since the listing
            continue


def _visible_files(pid: int) -> set[str]:
    try:
        return set(open_files(pid))
    except OSError:
        return set()
