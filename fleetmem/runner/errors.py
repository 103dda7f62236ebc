"""The ways in which the runner says no."""

from enum import StrEnum


class StartCheck(StrEnum):
    DIMS = "dims"
    GRAPH = "graph"
    STORE = "store"
    VERSION = "version"
    SIDECAR = "sidecar"


class StartError(Exception):
    """The runner will not serve, and this is the check that it fails."""

    def __init__(self, check: StartCheck, message: str, graph_dims: int | None = None) -> None:
        super().__init__(message)
        self.check = check
        self.graph_dims = graph_dims


class RequestError(Exception):
    """A request that changes nothing, and the HTTP status that it gets."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class FaultError(Exception):
    """Stops Hy-Memory from going on with something unusable. The message never holds memory text."""


class StoreOutageError(Exception):
    """The vector store is away, or not yet equal to the rows file. The message names it."""
