"""What keeps a process running, and the command that stops it. fleetmem never runs that command itself."""

import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired

from fleetmem.host.audit.jobs import JudgedJob, jobs_for
from fleetmem.host.bank import locks
from fleetmem.host.call import HostError
from fleetmem.host.system.processes import ProcessFacts, describe, port_holder, stat_fields

# Units that hold whatever was started through them, and are not there for its sake.
_BYSTANDERS = re.compile(r"(sshd?|crond?|cronie|atd|getty|user|hermes-gateway.*|.*terminal.*)(@.*)?\.service")
_MOST_WRAPPERS = 2  # As in `sh -c "uv run python ..."`.


@dataclass(frozen=True)
class Unit:
    name: str
    manager: int | None  # The uid of a user's manager, or None for the system's.

    @property
    def scope(self) -> list[str]:
        if self.manager is None:
            return []
        return ["--user"] if self.manager == os.getuid() else ["--user", f"--machine={self.manager}@"]


class OwnerFacts(ProcessFacts):
    """Of another user's process, only that it is there is known."""

    stop: list[str]  # commands, in the order in which to run them
    kind: NotRequired[str]  # systemd, cron or process
    name: NotRequired[str]
    jobs: NotRequired[list[JudgedJob]]


class Holder(OwnerFacts):
    holds: list[str]  # port, bank, or both


def find_holders(port: int | None, data_dir: str, own: list[int | None]) -> list[Holder]:
    """Other people's processes on a node's port or in its bank.

    `port` is None when the node or its socket unit has it. `own` are the pids of the node and its runner.
    """
    listener = port_holder(port) if port else None
    in_bank = {locks.holder(data_dir), *locks.writers(data_dir)}
    holds: dict[int | None, list[str]] = {listener["pid"]: ["port"]} if listener else {}
    for pid in in_bank - {None, os.getpid(), *own}:
        holds.setdefault(pid, []).append("bank")

    def owner(pid: int | None) -> OwnerFacts:
        if pid:
            return owner_of(pid, port)
        # None is another user's listener. The kernel gives 0 for a lock that a container's process holds.
        process = listener if listener and pid is None else describe(0)
        return {"pid": None, "command": process["command"], "stop": []}

    return [{**owner(pid), "holds": what} for pid, what in holds.items()]


def owner_of(pid: int, port: int | None = None) -> OwnerFacts:
    try:
        unit, family = unit_of(Path(f"/proc/{pid}/cgroup").read_text()), _with_wrappers(pid)
    except (FileNotFoundError, ProcessLookupError) as error:
        raise HostError(f"process {pid} has ended") from error
    shown = _show(unit) if unit else {}
    if int(shown.get("MainPID", 0)) not in (0, *family):
        unit = None  # Something that runs in the unit started it in passing: an editor, or tmux.
    jobs = jobs_for(port, unit.name if unit else None)
    starter = next((job for job in jobs if job["starts"]), None)
    if unit:
        kind, name = "systemd", f"the unit {unit.name}"
        sudo = [] if os.getuid() in (0, unit.manager) else ["sudo"]
        triggers = shown.get("TriggeredBy", "").split()
        stop = shlex.join([*sudo, "systemctl", *unit.scope, "disable", "--now", *triggers, unit.name])
    else:
        kind, name = ("cron", starter["name"]) if starter else ("process", f"process {pid}")
        # Hy-Memory 1.2.21 hangs on SIGTERM, once its write in flight is done.
        stop = f"kill {pid} && {{ timeout 90 tail --pid={pid} -f /dev/null || kill -9 {pid}; }}"
    stops = [*(job["stop"] for job in jobs), stop]
    return {**describe(pid), "kind": kind, "name": name, "jobs": jobs, "stop": stops}


def unit_of(cgroups: str) -> Unit | None:
    """The service named in /proc/PID/cgroup."""
    path = max(re.findall(r"(?m)^\d+:(?:name=systemd)?:(.*)", cgroups), key=len, default="")
    # systemd puts an underscore before a name that could be the kernel's, such as memory.service.
    units = [part.removeprefix("_") for part in path.split("/") if part.endswith((".service", ".scope"))]
    if not units or units[-1].endswith(".scope") or _BYSTANDERS.fullmatch(units[-1]):
        return None
    manager = re.search(r"/user@(\d+)\.service/", path)
    return Unit(units[-1], int(manager[1]) if manager else None)


def _show(unit: Unit) -> dict[str, str]:
    """Empty where the manager is out of reach, and the cgroup's word stands."""
    systemctl = shutil.which("systemctl")
    if systemctl is None:
        return {}
    command = [systemctl, *unit.scope, "show", "--property=MainPID,TriggeredBy", "--", unit.name]
    env = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
    try:
        shown = subprocess.run(command, input="", capture_output=True, text=True, env=env, timeout=30)
    except subprocess.TimeoutExpired as error:
        raise HostError(f"systemd does not answer about {unit.name}") from error
    return dict(re.findall(r"(?m)^(\w+)=(.*)", shown.stdout))


def _with_wrappers(pid: int) -> list[int]:
    family = [pid]
    while len(family) <= _MOST_WRAPPERS and (parent := int(stat_fields(family[-1])[1])) > 1:
        family.append(parent)
    return family
