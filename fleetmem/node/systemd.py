"""The node's side of its contract with systemd. Without systemd, only the port is left of it."""

import asyncio
import os
import socket

import sdnotify

from fleetmem.errors import FleetmemError
from fleetmem.host.system import processes
from fleetmem.protocol.observation import Process

_FIRST_PASSED_DESCRIPTOR = 3


def gate_listener(port: int) -> socket.socket:
    """The socket that systemd holds open across restarts, or else a new one."""
    if os.environ.get("LISTEN_PID") == str(os.getpid()):
        passed = socket.socket(fileno=_FIRST_PASSED_DESCRIPTOR)
        passed.set_inheritable(False)
        return passed
    try:
        return socket.create_server(("127.0.0.1", port))
    except OSError as error:
        holder = processes.port_holder(port)
        cause = f"{Process(**holder)} holds it" if holder else str(error)
        raise FleetmemError(f"cannot listen on port {port}: {cause}") from error


async def announce_and_feed_watchdog() -> None:
    """Fed from the event loop, so that a loop that is stuck gets the node restarted."""
    if "NOTIFY_SOCKET" not in os.environ:
        return
    notifier = sdnotify.SystemdNotifier(debug=True)  # without debug, it swallows errors
    notifier.notify("READY=1")
    while interval := int(os.environ.get("WATCHDOG_USEC", "0")) / 1e6:
        notifier.notify("WATCHDOG=1")
        await asyncio.sleep(interval / 4)
