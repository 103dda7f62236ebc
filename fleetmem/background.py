"""Work that nobody has to wait for."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from fleetmem.errors import FleetmemError

ResultT = TypeVar("ResultT")


def in_background(name: str, work: Callable[[], ResultT]) -> Future[ResultT]:
    """A daemon thread of its own: in a pool, a host that hangs would hold up the others, and the exit."""
    future: Future[ResultT] = Future()
    future.set_running_or_notify_cancel()  # a thread cannot be cancelled, and its result needs somewhere to go

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:  # noqa: BLE001 - whoever asks for the result gets it
            future.set_exception(error)
        except BaseException as error:  # noqa: BLE001 - a panic in Rust is no Exception
            future.set_exception(RuntimeError(type(error).__name__))

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


def described(error: BaseException) -> str:
    return str(error) if isinstance(error, FleetmemError) else f"{type(error).__name__}: {error}"
