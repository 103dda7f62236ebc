"""A profile's Hermes gateway: whether one runs, and under which systemd unit."""

import json
import os
import re
import time
from pathlib import Path
from typing import Any

from fleetmem.host.layout import expand
from fleetmem.host.system import processes, programs

_USER_UNITS, _SYSTEM_UNITS = "~/.config/systemd/user", "/etc/systemd/system"


def running(home: Path) -> dict[str, Any] | None:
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
    return {"pid": pid, "started_at": started, "served_profiles": list(map(str, served))}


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
    runtime = f"/run/user/{os.getuid()}"
    # A manager that is not running reads the drop-in when it starts.
    if Path("/run/systemd/system" if system else f"{runtime}/systemd/private").exists():
        command = ["systemctl", "--system" if system else "--user", "daemon-reload"]
        programs.run("reload systemd", command, 90, environment={**os.environ, "XDG_RUNTIME_DIR": runtime})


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
