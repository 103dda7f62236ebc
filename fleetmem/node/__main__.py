"""`python -m fleetmem.node ROOT`"""

import asyncio
import contextlib
import fcntl
import logging
import logging.handlers
import os
import resource
import signal
import sys
import time
from typing import TextIO

from pydantic import ValidationError

from fleetmem import __version__
from fleetmem.errors import FleetmemError
from fleetmem.host.layout import Layout
from fleetmem.node import systemd
from fleetmem.node.node import Node
from fleetmem.protocol.spec import Applied

_LOCK_TIMEOUT = 2.0  # a call that asks whether a node runs holds the lock for an instant
_ROOT_CHECK_EVERY = 0.5
_CORE_FILTER = "/proc/self/coredump_filter"
logger = logging.getLogger("fleetmem.node")


def main(root: str) -> int:
    os.umask(0o077)
    _forbid_core_dumps()
    layout = Layout(root)
    layout.create()
    os.chdir(layout.root)
    log_file = logging.handlers.RotatingFileHandler(
        layout.log, maxBytes=5 * 2**20, backupCount=2, encoding="utf-8"
    )
    logging.basicConfig(
        level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s", handlers=[log_file]
    )
    try:
        with layout.node_lock.open("w") as lock:
            _take(lock)
            asyncio.run(_run(layout))
    except FleetmemError as error:
        logger.error("%s", error)
        return 1
    except Exception:
        logger.exception("the node failed")
        return 1
    return 0


def _forbid_core_dumps() -> None:
    """One would put the keys on disk. Runners inherit both settings."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # The kernel ignores that limit when it pipes a dump to a crash reporter, so the dump gets no memory.
    if os.path.exists(_CORE_FILTER):
        with open(_CORE_FILTER, "w") as kinds_of_memory:
            kinds_of_memory.write("0")


def _take(lock: TextIO) -> None:
    deadline = time.monotonic() + _LOCK_TIMEOUT
    while True:
        try:
            return fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() > deadline:
                raise FleetmemError("another node runs in this root") from None
            time.sleep(0.02)


async def _run(layout: Layout) -> None:
    try:
        applied = Applied.model_validate_json(layout.applied.read_bytes())
    except (OSError, ValidationError) as error:
        raise FleetmemError(f"{layout.applied} is missing, damaged, or from a newer fleetmem") from error
    logger.info("fleetmem %s starts for %s, on port %d", __version__, applied.spec.name, applied.spec.port)
    listener = systemd.gate_listener(applied.spec.port)
    watching = asyncio.create_task(_end_without_root(layout))
    try:
        await Node(layout, applied).run(listener)
    finally:
        watching.cancel()


async def _end_without_root(layout: Layout) -> None:
    """No controller could reach this node any more, and it would acknowledge writes into files that are gone."""
    own = layout.node_lock.stat()
    with contextlib.suppress(OSError):
        while os.path.samestat(own, layout.node_lock.stat()):
            await asyncio.sleep(_ROOT_CHECK_EVERY)
    logger.error("%s is gone, so the node ends", layout.node_lock)
    os.kill(os.getpid(), signal.SIGKILL)  # an orderly end needs the root; the runner follows its node


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
