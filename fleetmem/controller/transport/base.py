"""Carries calls to a host."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.host.call import HostError, run_call

Progress = Callable[[str], None]
P = ParamSpec("P")
R = TypeVar("R")


def silent(_: str) -> None:
    """Progress that nobody is shown."""


class HostUnreachableError(CouldNotTellError):
    """The host, or the node on it, gave no answer."""


class Transport(Protocol):
    def run(
        self, name: str, arguments: Mapping[str, Any], timeout: float, progress: Progress = silent
    ) -> Any:
        """Raises FleetmemError if the call failed, and HostUnreachableError if that is not known."""


class LocalTransport:
    """This machine. The functions bound their own waits, so the timeout has nothing to cut."""

    def run(
        self, name: str, arguments: Mapping[str, Any], timeout: float, progress: Progress = silent
    ) -> Any:
        try:
            return run_call(name, arguments, progress)
        except HostError as error:
            raise FleetmemError(str(error)) from error


def remote(
    transport: Transport, function: Callable[P, R], timeout: float, progress: Progress = silent
) -> Callable[P, R]:
    """A function of `fleetmem.host`, run on the transport's host. Its arguments and its result travel as JSON."""
    name = f"{function.__module__.removeprefix('fleetmem.host.')}.{function.__name__}"

    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        arguments = inspect.signature(function).bind(*args, **kwargs).arguments
        return cast(R, transport.run(name, arguments, timeout, progress))

    return call
