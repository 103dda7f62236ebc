"""Reaches the node, or says what is there when none runs. Every observation compiles this, so it stays small."""

import fcntl
import json
import os
import socket
from typing import Any, NotRequired, TypedDict

from fleetmem.host.call import HostError
from fleetmem.host.layout import CONTROL_SOCKET, Layout
from fleetmem.host.node import records
from fleetmem.host.system import processes

Envelope = dict[str, Any]  # a request or a reply, as the control socket carries it


class NodeReplies(TypedDict):
    replies: list[Envelope] | None  # None when no node runs, or with `silence`
    silence: NotRequired[str]
    pid: NotRequired[int]


class Observed(NodeReplies):
    facts: dict[str, object]  # fields of the controller's Observation


class LogLines(TypedDict):
    lines: list[str]
    offset: int  # to go on from


def exchange(root: str, requests: list[Envelope], timeout: float) -> NodeReplies:
    """Send requests to the control socket."""
    layout = Layout(root)
    try:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(timeout)
            _connect(connection, layout)
            connection.sendall(b"".join(json.dumps(request).encode() + b"\n" for request in requests))
            with connection.makefile("rb") as reader:
                lines = [reader.readline() for _ in requests]
            peer = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    except (FileNotFoundError, ConnectionRefusedError):
        return {"replies": None}
    except TimeoutError:
        return {"replies": None, "silence": f"its node did not answer within {timeout:.0f} s"}
    except ConnectionError:
        lines = [b""]
    if not all(line.endswith(b"\n") for line in lines):
        return {"replies": None, "silence": "its node ended before it answered"}
    return {"replies": [json.loads(line) for line in lines], "pid": int.from_bytes(peer[:4], "little")}


def observe(root: str, port: int, requests: list[Envelope], timeout: float) -> Observed:
    """An exchange, with what the host's files and ports show."""
    layout = Layout(root)
    found = exchange(root, requests, timeout)
    try:
        applied = json.loads(layout.applied.read_text()) if layout.applied.exists() else None
        port = applied["spec"]["port"] if applied else port
    except (ValueError, KeyError, TypeError) as error:
        raise HostError(f"{layout.applied} is damaged ({error!r}). Move it away, and apply again.") from error
    holder = processes.port_holder(port, found.get("pid"))
    launch, service = records.read(layout.launch), None
    if launch is None or launch.get("units"):
        from fleetmem.host.node.units import NodeUnits

        units = NodeUnits(layout)
        if launch or units.systemd.text_of(units.socket):  # they outlive a root that is lost
            service = units.facts(launch["units"] if launch else {})
    facts: dict[str, object] = {
        "installation": applied,
        "service": service,
        "downed": layout.downed.exists(),
        "port_holder": holder,
        "launch": launch,
        "rollback_point": records.read(layout.rollback_point),
    }
    return {**found, "facts": facts}


def is_running(root: str) -> bool:
    try:
        with Layout(root).node_lock.open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False


def read_log(root: str, lines: int, offset: int | None = None) -> LogLines:
    """The log's last lines, or what follows `offset`."""
    try:
        with Layout(root).log.open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            rotated = offset is not None and offset > size
            log.seek(0 if offset is None or rotated else offset)
            found = log.read().decode(errors="replace").splitlines()
            return {"lines": found[-lines:] if offset is None else found, "offset": log.tell()}
    except FileNotFoundError:
        return {"lines": [], "offset": 0}


def _connect(connection: socket.socket, layout: Layout) -> None:
    # A socket's path may have only 108 bytes, and the root may be longer.
    folder = os.open(layout.run, os.O_PATH)
    try:
        connection.connect(f"/proc/self/fd/{folder}/{CONTROL_SOCKET}")
    finally:
        os.close(folder)
