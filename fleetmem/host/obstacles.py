"""Other people's processes on a node's port or in its bank, each with the commands that stop it."""

import os
from typing import Any

from fleetmem.host import audit_jobs, audit_keeper, kuzu_lock, processes
from fleetmem.host.layout import BankFiles


def find(port: int | None, data_dir: str, own: list[int]) -> list[dict[str, Any]]:
    """`port` is None when the node or its socket unit has it. `own` are the pids of the node and its runner."""
    listener = processes.port_holder(port) if port else None
    chroma = str(BankFiles(data_dir).chroma.resolve())
    in_bank = {kuzu_lock.holder(data_dir), *(p for p in processes.holders({chroma}) if _writes(p, chroma))}
    holds: dict[int | None, list[str]] = {listener["pid"]: ["port"]} if listener else {}
    for pid in in_bank - {None, os.getpid(), *own}:
        holds.setdefault(pid, []).append("bank")
    return [
        {"holds": what, **(audit_keeper.keeper(pid, port) if pid else {**(listener or {}), "stop": []})}
        for pid, what in holds.items()
    ]


def jobs(port: int) -> list[dict[str, Any]]:
    """Cron lines and timers that would start a stock sidecar again, or digest its bank."""
    return audit_jobs.jobs_for(port, None)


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
