"""Carries errands to a host."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.host.errand import ErrandError, perform

Progress = Callable[[str], None]


def silent(_: str) -> None:
    """Progress that nobody is shown."""


class HostUnreachableError(CouldNotTellError):
    """The host, or the node on it, gave no answer."""


class Transport(Protocol):
    def errand(
        self, name: str, arguments: Mapping[str, Any], timeout: float, progress: Progress = silent
    ) -> Any:
        """Raises FleetmemError if the errand failed, and HostUnreachableError if that is not known."""


class LocalTransport:
    """This machine. Errands bound their own waits, so the timeout has nothing to cut."""

    def errand(
        self, name: str, arguments: Mapping[str, Any], timeout: float, progress: Progress = silent
    ) -> Any:
        try:
            return perform(name, arguments, progress)
        except ErrandError as error:
            raise FleetmemError(str(error)) from error
