"""Work that nobody has to wait for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from fleetmem.errors import FleetmemError

ResultT = TypeVar("ResultT")


def in_background(name: str, work: Callable[[], ResultT]) -> Future[ResultT]:
    """A daemon thread of its own: in a pool, a host that hangs would hold up the others, and the exit."""
    future: Future[ResultT] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 - whoever asks for the result gets it
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


class Jobs:
    """Work beside the passes, of which each piece runs only once at a time."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self._started: dict[str, Future[None]] = {}

    def running(self) -> set[str]:
        return {name for name, job in self._started.items() if not job.done()}

    def start(self, name: str, work: Callable[[], object]) -> None:
        def logged() -> None:
            try:
                work()
            except Exception as error:  # noqa: BLE001 - it stays due, so the next pass starts it again
                self._log(f"{name} failed: {described(error)}")

        self._started[name] = in_background(name, logged)

    def wait(self) -> None:
        wait(list(self._started.values()))


def described(error: BaseException) -> str:
    return str(error) if isinstance(error, FleetmemError) else f"{type(error).__name__}: {error}"
