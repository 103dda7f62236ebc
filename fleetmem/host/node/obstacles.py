"""Other people's processes on a node's port or in its bank, each with the commands that stop it."""

import os
from typing import Any

from fleetmem.host.audit import jobs as audit_jobs
from fleetmem.host.audit import owner
from fleetmem.host.bank import locks
from fleetmem.host.bank.locks import chroma_writers
from fleetmem.host.system import processes


def find(port: int | None, data_dir: str, own: list[int]) -> list[dict[str, Any]]:
    """`port` is None when the node or its socket unit has it. `own` are the pids of the node and its runner."""
    listener = processes.port_holder(port) if port else None
    in_bank = {locks.holder(data_dir), *chroma_writers(data_dir)}
    holds: dict[int | None, list[str]] = {listener["pid"]: ["port"]} if listener else {}
    for pid in in_bank - {None, os.getpid(), *own}:
        holds.setdefault(pid, []).append("bank")
    return [
        {"holds": what, **(owner.keeper(pid, port) if pid else {**(listener or {}), "stop": []})}
        for pid, what in holds.items()
    ]


def jobs(port: int) -> list[dict[str, Any]]:
    """Cron lines and timers that would start a stock sidecar again, or digest its bank."""
    return audit_jobs.jobs_for(port, None)
