"""Finds stock sidecars among a host's processes. It reads /proc, and knocks on no port."""

import ipaddress
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from fleetmem.host.system.processes import all_pids, command_words

DEFAULT_PORT = 19527
_LISTENING = "0A"


@dataclass(frozen=True)
class FoundProcess:
    pid: int
    words: list[str]
    files: frozenset[str] | None  # None where they are hidden, as another user's are

    @property
    def is_stock_server(self) -> bool:
        """Python itself, and not a shell or another wrapper that has the same words."""
        is_python = bool(self.words) and os.path.basename(self.words[0]).startswith("python")
        return is_python and any(re.fullmatch(r"(-m)?hy_memory\.server", word) for word in self.words[1:6])

    def file_named(self, name: str) -> Path | None:
        return next((Path(file) for file in sorted(self.files or ()) if file.endswith(f"/{name}")), None)

    def environment(self) -> dict[str, str]:
        entries = Path(f"/proc/{self.pid}/environ").read_bytes().decode(errors="replace").split("\0")
        return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}

    def started_at(self) -> float:
        ticks = int(stat_fields(self.pid)[19])
        booted = Path("/proc/stat").read_text().partition("\nbtime ")[2].split()[0]
        return int(booted) + ticks / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Found:
    process: FoundProcess
    port: int
    address: str | None  # None if it is not seen to listen
    contained: bool  # in a network namespace other than ours


def find_sidecars(port: int | None) -> list[Found]:
    """The stock servers, and the launchers of users' own, which are told by Hy-Memory's log and a port."""
    listeners = _listeners()
    found = []
    for pid in all_pids():
        try:
            process = FoundProcess(pid, command_words(pid), _open_files(pid))
            if process.is_stock_server or process.file_named("hy_memory.log"):
                found += _place(process, listeners)
        except (FileNotFoundError, ProcessLookupError):  # It has ended since the listing.
            continue
    chosen = [each for each in found if port is None or (each.port == port and not each.contained)]
    return sorted(chosen, key=lambda each: (each.port, each.address is None))


def stat_fields(pid: int) -> list[str]:
    """The fields after the process's name, which may itself hold spaces and brackets."""
    return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()


def _place(process: FoundProcess, listeners: dict[str, tuple[str, int]]) -> list[Found]:
    if held := sorted(listeners[name] for name in process.files or () if name in listeners):
        address, port = held[0]
        return [Found(process, port, address, contained=False)]
    if not process.is_stock_server:
        return []  # A digest script, or a `tail -f`.
    visible = process.files is not None
    given = re.search(r"--port[ =](\d+)", " ".join(process.words))
    asked = given[1] if given else process.environment().get("HY_MEMORY_SERVER_PORT", "") if visible else ""
    contained = visible and os.readlink(f"/proc/{process.pid}/ns/net") != os.readlink("/proc/self/ns/net")
    return [Found(process, int(asked) if asked.isdecimal() else DEFAULT_PORT, None, contained)]


def _listeners() -> dict[str, tuple[str, int]]:
    listeners = {}
    for table in filter(Path.exists, (Path("/proc/net/tcp"), Path("/proc/net/tcp6"))):
        for fields in map(str.split, table.read_text().splitlines()[1:]):
            if fields[3] == _LISTENING:
                digits, port = fields[1].split(":")
                words = (struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", digits))
                listeners[f"socket:[{fields[9]}]"] = str(ipaddress.ip_address(b"".join(words))), int(port, 16)
    return listeners


def _open_files(pid: int) -> frozenset[str] | None:
    names = set()
    try:
        for descriptor in os.listdir(f"/proc/{pid}/fd"):
            try:
                names.add(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
            except FileNotFoundError:  # Closed since the listing.
                continue
    except PermissionError:
        return None
    return frozenset(names)
