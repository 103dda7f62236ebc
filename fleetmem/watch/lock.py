"""One controller for each state folder. The kernel drops the lock when its holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fleetmem.errors import FleetmemError

_NAME = "controller.lock"


@contextmanager
def sole_controller(state_folder: Path) -> Iterator[None]:
    try:
        state_folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = (state_folder / _NAME).open("a+")
    except OSError as error:
        raise FleetmemError(f"{state_folder}: cannot keep state here: {error.strerror}.") from error
    with file:
        deadline = time.monotonic() + 0.3  # `controller_is_running` holds the lock for an instant
        while not _take(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                file.seek(0)
                raise FleetmemError(
                    f"A controller is already running on {state_folder} (pid {file.read().strip()}). "
                    "Stop it first, or see what it found with `fleetmem alerts`."
                )
            time.sleep(0.05)
        file.truncate(0)
        print(os.getpid(), file=file, flush=True)
        yield


def controller_is_running(state_folder: Path) -> bool:
    try:
        with (state_folder / _NAME).open() as file:
            return not _take(file, fcntl.LOCK_SH)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _take(file: IO[str], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
