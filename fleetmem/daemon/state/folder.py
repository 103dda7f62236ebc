"""What a state folder tells without the alert rules being imported, and its lock.

There is one controller for each folder. The kernel drops the lock when its holder dies.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from fleetmem.errors import FleetmemError

_NAME = "controller.lock"


class AlreadyRunningError(FleetmemError):
    pass


@contextmanager
def sole_controller(state_folder: Path) -> Iterator[None]:
    try:
        state_folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        file = (state_folder / _NAME).open("a+b", buffering=0)
    except OSError as error:
        raise _unusable(state_folder, error) from error
    with file:
        deadline = time.monotonic() + 0.3  # `controller_is_running` holds the lock for an instant
        while not _take(file, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                file.seek(0)
                raise AlreadyRunningError(
                    f"A controller is already running on {state_folder} (pid {file.read().decode().strip()}). "
                    "Stop it first, or see what it found with `fleetmem alerts`."
                )
            time.sleep(0.05)
        try:
            file.truncate(0)
            file.write(b"%d\n" % os.getpid())
        except OSError as error:
            raise _unusable(state_folder, error) from error
        yield


def controller_is_running(state_folder: Path) -> bool:
    try:
        with (state_folder / _NAME).open("rb") as file:
            return not _take(file, fcntl.LOCK_SH)
    except (FileNotFoundError, NotADirectoryError):
        return False


def _unusable(state_folder: Path, error: OSError) -> FleetmemError:
    return FleetmemError(f"{state_folder}: cannot keep state here: {error.strerror}.")


def _take(file: IO[bytes], kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@dataclass(frozen=True)
class StoredHistory:
    """It imports the state late, because that imports all the alert rules."""

    state_folder: Path

    def controller_is_running(self) -> bool:
        return controller_is_running(self.state_folder)

    def record_rollout(self, host: str, started: float, outcome: str, changes: list[str]) -> None:
        from fleetmem.daemon.state.state import record_rollout

        record_rollout(self.state_folder, host, started, time.time(), outcome, changes)

    def has_seen_node(self, host: str) -> bool:
        from fleetmem.daemon.state.state import State

        with State(self.state_folder, create=False) as state:
            history = state.histories.get(host)
        return history is not None and history.journal_id is not None
