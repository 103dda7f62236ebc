"""Starts and stops a host's node."""

from fleetmem import __version__
from fleetmem.controller import release
from fleetmem.controller.link import NodeLink, envelope, read_reply
from fleetmem.controller.transport import HostUnreachableError, Progress, silent
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import Host, Supervisor
from fleetmem.protocol.observation import Launch
from fleetmem.protocol.requests import Drained, Shutdown
from fleetmem.protocol.spec import Applied

_PATIENCE = 300.0  # a node that starts may first have to undo a window
_ERRAND_PATIENCE = 4 * _PATIENCE


def require_supervisor(link: NodeLink, progress: Progress) -> None:
    if link.host.supervisor is not Supervisor.SYSTEMD:
        return
    try:
        link.errand("launch.require_systemd", 180, progress)
    except HostUnreachableError:
        raise
    except FleetmemError as error:
        raise FleetmemError(
            f"{error}\n  Or give the host `supervisor: process`, and nothing will restart its node."
        ) from error


def launch_of(host: Host, python: str) -> Launch:
    """Of this fleetmem's own release."""
    name = release.release_name(shipped=host.ssh is not None)
    return Launch(
        release=name, version=__version__, python=python, supervisor=host.supervisor, port=host.port
    )


def start_node(link: NodeLink, applied: Applied, python: str, progress: Progress = silent) -> None:
    replace_node(link, launch_of(link.host, python), applied, progress)


def replace_node(link: NodeLink, launch: Launch, applied: Applied | None, progress: Progress) -> None:
    """Ends the node that runs, if one does. Without `applied`, the next one starts on the same spec."""
    link.errand(
        "launch.start",
        _ERRAND_PATIENCE,
        progress,
        root=link.host.root,
        launch=launch.model_dump(mode="json"),
        templates=release.node_templates(),
        applied=applied.model_dump(mode="json") if applied else None,
        farewell=envelope(Shutdown(drain_seconds=0, restarting=True)),
        patience=_PATIENCE,
    )


def take_down(link: NodeLink) -> Drained | None:
    """Stop the node, and have the controller leave the host alone until the next `apply`.

    Returns None if no node was running.
    """
    request = Shutdown()
    stop = {"root": link.host.root, "farewell": envelope(request), "patience": _PATIENCE}
    reply = link.errand("launch.stop", _ERRAND_PATIENCE, **stop)
    return read_reply(request, reply) if reply else None
