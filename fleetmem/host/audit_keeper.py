"""What keeps a process running, and the command that stops it. fleetmem never runs that command itself."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

from fleetmem.host.audit_discovery import stat_fields
from fleetmem.host.audit_jobs import jobs_for
from fleetmem.host.errand import ErrandError
from fleetmem.host.processes import describe

# Units that hold whatever was started through them, and are not there for its sake.
_BYSTANDERS = re.compile(
    r"(ssh|sshd|cron|crond|cronie|atd|getty|user|hermes-gateway.*|.*terminal.*)(@.*)?\.service"
)
_MULTIPLEXERS = ("tmux", "screen", "SCREEN", "sshd")


def keeper(pid: int, port: int | None = None) -> dict[str, Any]:
    """`kind` is systemd, cron or process. `stop` lists commands, in the order in which to run them."""
    try:
        unit, manager = unit_of(Path(f"/proc/{pid}/cgroup").read_text())
        if unit and any(name.startswith(_MULTIPLEXERS) for name in _ancestors(pid)):
            unit = None
    except (FileNotFoundError, ProcessLookupError) as error:
        raise ErrandError(f"process {pid} has ended") from error
    jobs = jobs_for(port, unit)
    starter = next((job for job in jobs if job["starts"]), None)
    if unit:
        kind, name, stop = "systemd", f"the unit {unit}", _stop_unit(unit, manager)
    else:
        kind, name = ("cron", starter["name"]) if starter else ("process", f"process {pid}")
        # Hy-Memory 1.2.21 hangs on SIGTERM, once its write in flight is done.
        stop = f"kill {pid} && {{ timeout 90 tail --pid={pid} -f /dev/null || kill -9 {pid}; }}"
    return {
        **describe(pid),
        "kind": kind,
        "name": name,
        "jobs": jobs,
        "stop": [*(job["stop"] for job in jobs), stop],
    }


def unit_of(cgroups: str) -> tuple[str | None, int | None]:
    """The service in /proc/PID/cgroup, and the uid of its manager, which is None for the system's."""
    paths = re.findall(r"(?m)^\d+:(?:name=systemd)?:(.*)", cgroups)
    path = max(paths, key=len, default="")
    units = [part for part in path.split("/") if part.endswith((".service", ".scope"))]
    if not units or units[-1].endswith(".scope") or _BYSTANDERS.fullmatch(units[-1]):
        return None, None
    manager = re.search(r"/user@(\d+)\.service/", path)
    return units[-1], int(manager[1]) if manager else None


def _stop_unit(unit: str, manager: int | None) -> str:
    scope = [] if manager is None else ["--user"]
    if manager not in (None, os.getuid()):
        scope.append(f"--machine={manager}@")
    sudo = [] if os.getuid() in (0, manager) else ["sudo"]
    return shlex.join([*sudo, "systemctl", *scope, "disable", "--now", *_triggers(unit, scope), unit])


def _triggers(unit: str, scope: list[str]) -> list[str]:
    """The sockets and timers that would start the unit again."""
    systemctl = shutil.which("systemctl")
    if systemctl is None:
        return []
    command = [systemctl, *scope, "show", "--property=TriggeredBy", "--value", "--", unit]
    env = {"XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}", **os.environ}
    try:
        return subprocess.run(
            command, input="", capture_output=True, text=True, env=env, timeout=30
        ).stdout.split()
    except subprocess.TimeoutExpired as error:
        raise ErrandError(f"systemd does not answer about {unit}") from error


def _ancestors(pid: int) -> list[str]:
    names = []
    while (pid := int(stat_fields(pid)[1])) > 1:
        names.append(Path(f"/proc/{pid}/comm").read_text(errors="replace").strip())
    return names
