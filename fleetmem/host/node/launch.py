"""Tries out, starts, replaces and stops a node. Each is one call, so a cut connection leaves none half done."""

import contextlib
import json
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from typing import Any

from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout
from fleetmem.host.node import control, records
from fleetmem.host.node import units as node_units
from fleetmem.host.node.control import Envelope
from fleetmem.host.node.units import NodeUnits
from fleetmem.host.system import programs
from fleetmem.host.system.systemd import Systemd


def require_systemd() -> None:
    Systemd().require()


def preflight(python: str, trial: dict[str, object], timeout: float) -> object:
    """Tries a spec's models from the host, with the node that `python` holds."""
    command = [python, "-I", "-m", "fleetmem.node.preflight"]
    said = programs.run("try the models", command, timeout, json.dumps(trial), programs.bare_environment())
    return json.loads(said)


def start(
    root: str,
    launch: dict[str, Any],
    templates: dict[str, str],
    applied: dict[str, object],
    shutdown: Envelope,
    timeout: float,
) -> None:
    """Replace whatever node runs with this one. `shutdown` is the request that ends the present one."""
    layout = Layout(root)
    layout.create()
    with records.locked(layout.launch_lock):
        units, written = NodeUnits(layout), (records.read(layout.launch) or {}).get("units", {})
        texts = {}
        if launch["supervisor"] == "systemd":
            system = units.systemd.is_system
            texts = node_units.rendered(templates, layout, launch["python"], launch["port"], system=system)
        _ask_to_stop(root, shutdown, timeout)
        if not (written and texts):
            _end(layout, had_units=bool(written), timeout=timeout)
        record = launch | {"units": {unit: node_units.fingerprint(text) for unit, text in texts.items()}}
        # Until the node answers, the record names no release, so that the next `apply` starts it again.
        records.write(layout.launch, record | {"release": ""})
        durable.write_file(layout.applied, json.dumps(applied, indent=2))
        layout.downed.unlink(missing_ok=True)
        if texts:
            try:
                units.restart_with(texts, written)
            except HostError as error:
                raise HostError(f"{error}\n{_log_tail(root)}") from error
            _await_answer(root, timeout, has_ended=lambda: not control.is_running(root))
        else:
            _start_detached(root, launch["python"], timeout)
        records.write(layout.launch, record)


def restart_dead(root: str, timeout: float) -> bool:
    """Start a plain process again as it was last started. False if it runs, or is not for us to start."""
    layout = Layout(root)
    with records.locked(layout.launch_lock):
        launch = records.read(layout.launch)
        if not launch or launch["supervisor"] != "process" or not launch["release"]:
            return False
        if (
            layout.downed.exists()
            or control.is_running(root)
            or records.lease_left(records.read(layout.lease))
        ):
            return False
        _start_detached(root, launch["python"], timeout)
        return True


def stop(root: str, shutdown: Envelope, timeout: float) -> Envelope | None:
    """Stop the node until the next `apply`. Returns its reply to `shutdown`, or None if it gave none."""
    layout = Layout(root)
    if not layout.run.exists():
        return None
    with records.locked(layout.launch_lock):
        record = records.read(layout.launch) or {}
        reply = _ask_to_stop(root, shutdown, timeout)
        _end(layout, had_units=bool(record.get("units")), timeout=timeout)
        if record:
            records.write(layout.launch, record | {"units": {}})
        if layout.applied.exists():
            durable.write_file(layout.downed, "")
        return reply


def _ask_to_stop(root: str, shutdown: Envelope, timeout: float) -> Envelope | None:
    found = control.exchange(root, [shutdown], timeout)
    if not found["replies"]:
        return None
    (reply,) = found["replies"]
    if "error" in reply and reply.get("protocol") == shutdown["protocol"]:
        raise HostError(reply["error"])  # such as an open window
    return reply if "result" in reply else None


def _end(layout: Layout, *, had_units: bool, timeout: float) -> None:
    root = str(layout.root)
    if had_units:
        NodeUnits(layout).remove()
    elif pid := control.exchange(root, [], timeout).get("pid"):  # whoever serves this root's control socket
        with contextlib.suppress(ProcessLookupError):  # it has obeyed the shutdown, and gone
            os.kill(pid, signal.SIGTERM)
    _await_exit(root, min(timeout, 120.0))


def _start_detached(root: str, python: str, timeout: float) -> None:
    """As a plain process, for `supervisor: process`. Returns once its control socket answers."""
    layout = Layout(root)
    with open(os.open(layout.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
        process = subprocess.Popen(
            [python, "-I", "-m", "fleetmem.node", str(layout.root)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=layout.root,
            env=programs.bare_environment(),
            start_new_session=True,
        )
    # Reaps the node if it ends while this process still runs.
    threading.Thread(target=process.wait, daemon=True).start()
    _await_answer(root, timeout, has_ended=lambda: process.returncode is not None)


def _await_exit(root: str, timeout: float) -> None:
    deadline = time.monotonic() + timeout
    while control.is_running(root):
        if time.monotonic() > deadline:
            raise HostError(f"the node is still running after {timeout:.0f} s. See `fleetmem logs`.")
        time.sleep(0.05)


def _await_answer(root: str, timeout: float, has_ended: Callable[[], bool]) -> None:
    deadline = time.monotonic() + timeout
    while control.exchange(root, [], timeout)["replies"] is None:
        if has_ended() or time.monotonic() > deadline:
            raise HostError(f"the node did not start. {_log_tail(root)}")
        time.sleep(0.05)


def _log_tail(root: str) -> str:
    return "\n  ".join(["Its log ends:", *control.read_log(root, 5)["lines"]])
