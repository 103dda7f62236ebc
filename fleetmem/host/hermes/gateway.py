"""A profile's Hermes gateway: whether one serves it, under which systemd unit, and how that unit fares."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

from fleetmem.host.call import HostError
from fleetmem.host.layout import expand
from fleetmem.host.system import processes, programs

_USER_UNITS, _SYSTEM_UNITS = "~/.config/systemd/user", "/etc/systemd/system"
_STATE = "ActiveState,NRestarts,ActiveEnterTimestampMonotonic"


def top_of(home: Path) -> Path:
    """The default profile's home, of which this one may be a sub-folder."""
    return home.parent.parent if home.parent.name == "profiles" else home


def running(home: Path) -> dict[str, Any] | None:
    """The gateway that serves this home: its own, or else one that another profile launched for all."""
    if own := _launched_by(home):
        return own
    top = top_of(home)
    name = "default" if home == top else home.name
    others = filter(None, map(_launched_by, (top, *sorted(top.glob("profiles/*")))))
    return next((other for other in others if name in other["served_profiles"]), None)


def unit_state(home: Path) -> dict[str, Any] | None:
    """None if the home has no unit, or no manager runs that could start it."""
    unit = _installed_unit(home)
    if unit is None or not _manager_runs(unit["system"]):
        return None
    try:
        output = _systemctl(
            "ask systemd", unit["system"], 10, "show", f"--property={_STATE}", "--", unit["name"]
        )
    except HostError as error:
        return {"unit": unit, "error": str(error)}
    shown = dict(re.findall(r"(?m)^(\w+)=(.*)", output))
    up_for = None
    if shown.get("ActiveState") == "active":
        up_for = time.monotonic() - int(shown.get("ActiveEnterTimestampMonotonic") or 0) / 1e6
    elif shown.get("ActiveState") in ("activating", "deactivating"):
        up_for = 0.0
    failed, restarts = shown.get("ActiveState") == "failed", int(shown.get("NRestarts") or 0)
    return {"unit": unit, "failed": failed, "restarts": restarts, "up_for": up_for}


def unit_of(home: Path) -> dict[str, Any] | None:
    """The unit that runs this home, or else the one that `hermes gateway install` would write."""
    for folder in (expand(_USER_UNITS), Path(_SYSTEM_UNITS)):
        for file in sorted(folder.glob("hermes-gateway*.service")):
            text = file.read_text(errors="replace") if os.access(file, os.R_OK) else ""
            named = re.search(r'HERMES_HOME=([^"\n]+)', text)
            if named and Path(named[1]).resolve() == home:
                return _unit(file)
    default = expand("~/.hermes").resolve()
    if home != default and home.parent != default / "profiles":
        return None  # Hermes may give it the name of another home's unit
    suffix = "" if home == default else f"-{home.name}"
    return _unit(expand(_USER_UNITS) / f"hermes-gateway{suffix}.service")


def reload_units(system: bool) -> None:
    if _manager_runs(system):  # one that is not running reads the drop-in when it starts
        _systemctl("reload systemd", system, 90, "daemon-reload")


def _manager_runs(system: bool) -> bool:
    return Path("/run/systemd/system" if system else f"/run/user/{os.getuid()}/systemd/private").exists()


def _systemctl(what: str, system: bool, timeout: float, *arguments: str) -> str:
    command = ["systemctl", "--system" if system else "--user", *arguments]
    environment = {**os.environ, "XDG_RUNTIME_DIR": f"/run/user/{os.getuid()}"}
    return programs.run(what, command, timeout, environment=environment)


def _launched_by(home: Path) -> dict[str, Any] | None:
    """The lock decides: after a crash, gateway.pid and gateway_state.json still say that it runs."""
    pid = _lock_holder(home / "gateway.lock")
    if pid is None:
        return None
    try:
        ticks = int(processes.stat_fields(pid)[19])
        started = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")
    except OSError:  # another user's process, hidden from this one
        started = None
    try:
        served = json.loads((home / "gateway_state.json").read_text())["served_profiles"] or []
    except (OSError, ValueError, KeyError, TypeError):  # only a gateway that multiplexes lists them
        served = []
    return {
        "pid": pid,
        "started_at": started,
        "served_profiles": list(map(str, served)),
        "home": str(home),
        "unit": _installed_unit(home),
    }


def _installed_unit(home: Path) -> dict[str, Any] | None:
    unit = unit_of(home)
    return unit if unit and unit["installed"] else None


def _unit(file: Path) -> dict[str, Any]:
    system = file.parent == Path(_SYSTEM_UNITS)
    return {
        "name": file.name,
        "system": system,
        "installed": file.exists(),
        "drop_in": f"{file}.d/fleetmem.conf",
        "writable": not system or any(os.access(path, os.W_OK) for path in (file.parent, f"{file}.d")),
    }


def _lock_holder(lock: Path) -> int | None:
    """Never takes the lock, since a gateway that starts at that moment would exit."""
    if not os.path.exists(lock):
        return None
    found = lock.stat()
    device = f"{os.major(found.st_dev):02x}:{os.minor(found.st_dev):02x}"
    for fields in map(str.split, Path("/proc/locks").read_text().splitlines()):
        if fields[1] == "FLOCK" and fields[5].endswith(f":{found.st_ino}"):
            # On btrfs and overlayfs, stat names another device than /proc/locks does.
            pid = int(fields[4])
            if fields[5].startswith(device) or pid in processes.holders({str(lock)}):
                return pid
    return None
