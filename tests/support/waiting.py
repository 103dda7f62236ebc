"""Waiting on conditions, and ports that nobody else takes meanwhile."""

import random
import socket
import time
from pathlib import Path

_reservations = []


def wait_until(condition, what, timeout=120):
    """Return the first truthy value of `condition()`. `what` completes "waited for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what}; the last answer was {value!r}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def free_port():
    """A loopback port that no other test process is given while this one lives.

    It lies outside the kernel's ephemeral range, where any outgoing connection could take it first.
    """
    low, high = map(int, Path("/proc/sys/net/ipv4/ip_local_port_range").read_text().split())
    candidates = [port for port in range(20000, 65536) if not low <= port <= high]
    # Tests seed the global generator, and would all try the same ports.
    for port in random.SystemRandom().sample(candidates, min(len(candidates), 500)):
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0fleetmem-test-port-{port}")  # abstract, so it goes with the process
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", port))
        except OSError:
            reservation.close()
            continue
        _reservations.append(reservation)
        return port
    raise AssertionError(f"no free port outside the ephemeral range {low}-{high}")


def is_listening(port):
    with socket.socket() as probe:
        probe.settimeout(5)
        return probe.connect_ex(("127.0.0.1", port)) == 0
