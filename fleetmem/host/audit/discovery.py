"""Finds stock sidecars among a host's processes. It reads /proc, and knocks on no port."""

import ipaddress
import os
import re
import struct
from dataclasses import dataclass
from pathlib import Path

from fleetmem.host.system import processes

DEFAULT_PORT = 19527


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
        ticks = int(processes.stat_fields(self.pid)[19])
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
    listeners = {socket: (_address(digits), its_port) for socket, digits, its_port in processes.listeners()}
    found = []
    for pid in processes.all_pids():
        try:
            process = FoundProcess(pid, processes.command_words(pid), _open_files(pid))
            if process.is_stock_server or process.file_named("hy_memory.log"):
                found += _place(process, listeners)
        except (FileNotFoundError, ProcessLookupError):  # It has ended since the listing.
            continue
    chosen = [each for each in found if port is None or (each.port == port and not each.contained)]
    return sorted(chosen, key=lambda each: (each.port, each.address is None))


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


def _address(digits: str) -> str:
    words = (struct.pack("=I", int(word, 16)) for word in re.findall(".{8}", digits))
    return str(ipaddress.ip_address(b"".join(words)))


def _open_files(pid: int) -> frozenset[str] | None:
    try:
        return frozenset(processes.open_files(pid))
    except PermissionError:
        return None
