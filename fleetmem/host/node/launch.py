"""Errands that start, replace and stop a node. Each is one errand, so a cut connection leaves none half done."""

import contextlib
import json
import os
import signal
from typing import Any

from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.layout import Layout
from fleetmem.host.node import control, detached, records
from fleetmem.host.node import units as node_units
from fleetmem.host.node.units import NodeUnits
from fleetmem.host.system.systemd import Systemd


def require_systemd() -> None:
    Systemd().require()


def start(
    root: str,
    launch: dict[str, Any],
    templates: dict[str, str],
    applied: dict[str, Any] | None,
    farewell: dict[str, Any] | None,
    timeout: float,
) -> None:
    """Replace whatever node runs with this one. `farewell` is the request that ends the present one."""
    layout = Layout(root)
    layout.create()
    with records.locked(layout.launch_lock):
        units, written = NodeUnits(layout), (records.read(layout.launch) or {}).get("units", {})
        texts = {}
        if launch["supervisor"] == "systemd":
            system = units.systemd.is_system
            texts = node_units.rendered(templates, layout, launch["python"], launch["port"], system=system)
        _bid_farewell(root, farewell, timeout)
        if not (written and texts):
            _end(layout, had_units=bool(written), timeout=timeout)
        record = launch | {"units": {unit: node_units.fingerprint(text) for unit, text in texts.items()}}
        # Until the node answers, the record names no release, so that the next `apply` starts it again.
        records.write(layout.launch, record | {"release": ""})
        if applied:
            durable.write_file(layout.applied, json.dumps(applied, indent=2))
        layout.downed.unlink(missing_ok=True)
        if texts:
            try:
                units.restart_with(texts, written)
            except HostError as error:
                raise HostError(f"{error}\n{control.last_words(root)}") from error
            control.await_answer(root, timeout, has_ended=lambda: not control.is_running(root))
        else:
            detached.start(root, launch["python"], timeout)
        records.write(layout.launch, record)


def stop(root: str, farewell: dict[str, Any], timeout: float) -> Any:
    """Stop the node until the next `apply`. Returns its reply to `farewell`, or None if it gave none."""
    layout = Layout(root)
    if not layout.run.exists():
        return None
    with records.locked(layout.launch_lock):
        record = records.read(layout.launch) or {}
        reply = _bid_farewell(root, farewell, timeout)
        _end(layout, had_units=bool(record.get("units")), timeout=timeout)
        if record:
            records.write(layout.launch, record | {"units": {}})
        if layout.applied.exists():
            durable.write_file(layout.downed, "")
        return reply


def _bid_farewell(root: str, farewell: dict[str, Any] | None, timeout: float) -> Any:
    found = control.exchange(root, [farewell] if farewell else [], timeout)
    if not found["replies"]:
        return None
    (reply,) = found["replies"]
    if "error" in reply and farewell and reply.get("protocol") == farewell["protocol"]:
        raise HostError(reply["error"])  # such as an open window
    return reply if "result" in reply else None


def _end(layout: Layout, *, had_units: bool, timeout: float) -> None:
    root = str(layout.root)
    if had_units:
        NodeUnits(layout).remove()
    elif pid := control.exchange(root, [], timeout).get("pid"):  # whoever serves this root's control socket
        with contextlib.suppress(ProcessLookupError):  # it has taken the farewell, and gone
            os.kill(pid, signal.SIGTERM)
    control.await_exit(root, min(timeout, 120.0))
