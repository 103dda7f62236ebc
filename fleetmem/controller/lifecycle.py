"""Starts and stops a host's node."""

from fleetmem.controller.link import NodeLink, NoNodeError
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Supervisor
from fleetmem.protocol.requests import Drained, Shutdown
from fleetmem.protocol.spec import Applied

_START_PATIENCE = 300.0  # it may first have to undo a window
_EXIT_PATIENCE = 120.0


def start_node(link: NodeLink, applied: Applied, python: str) -> None:
    if link.host.supervisor is not Supervisor.PROCESS:
        raise FleetmemError("only `supervisor: process` can start a node.")
    link.errand("node.install_spec", root=link.host.root, applied=applied.model_dump(mode="json"))
    link.errand(
        "detached.start", _START_PATIENCE, root=link.host.root, python=python, patience=_START_PATIENCE
    )


def stop_node(link: NodeLink, shutdown: Shutdown) -> Drained | None:
    """Returns None if no node was running."""
    try:
        drained = link.call(shutdown)
    except NoNodeError:
        return None
    link.errand("node.await_exit", _EXIT_PATIENCE, root=link.host.root, patience=_EXIT_PATIENCE)
    return drained


def take_down(link: NodeLink) -> Drained | None:
    """Stop the node, and have the controller leave the host alone until the next `apply`."""
    drained = stop_node(link, Shutdown())
    link.errand("node.mark_downed", root=link.host.root)
    return drained
