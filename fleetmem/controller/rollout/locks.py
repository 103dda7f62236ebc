"""One `apply` at a time: a lock in the state folder, and a lease on each host that is being changed."""

import fcntl
import getpass
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleetmem.controller.install.release import fingerprint
from fleetmem.controller.transport.base import Progress
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.host.node import records

_LEASE = 120.0


@contextmanager
def sole_apply(state_folder: Path, so_far: str = "Nothing was changed.") -> Iterator[None]:
    try:
        state_folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock = (state_folder / "apply.lock").open("w")
    except OSError as error:
        raise FleetmemError(f"{state_folder}: cannot keep state here: {error.strerror}.") from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FleetmemError(f"another apply is running on this fleet. {so_far}") from None
        yield


@contextmanager
def leased(link: NodeLink, state_folder: Path, progress: Progress) -> Iterator[None]:
    """Its owner is the state folder, so that the next `apply` from there need not wait out a killed one."""
    machine, over = socket.gethostname(), threading.Event()
    owner, who = fingerprint(machine, state_folder.resolve()), f"{getpass.getuser()} on {machine}"

    def lease(seconds: float) -> None:
        link.remote(records.lease)(link.host.root, owner, who, seconds)

    def renew() -> None:
        while not over.wait(_LEASE / 4):
            try:
                lease(_LEASE)
            except FleetmemError as error:
                progress(f"could not renew this apply's hold on the host: {error}")

    lease(_LEASE)
    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        over.set()
        renewing.join()
        try:
            lease(0)
        except FleetmemError:
            progress(f"this apply's hold on the host ends by itself within {_LEASE:.0f} s")
