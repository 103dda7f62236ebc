"""Starts and stops a host's node."""

from fleetmem import __version__
from fleetmem.controller.install import release
from fleetmem.controller.transport.base import HostUnreachableError, Progress, silent
from fleetmem.controller.transport.link import NodeLink, envelope, read_reply
from fleetmem.errors import FleetmemError
from fleetmem.host.node.launch import require_systemd, restart_dead, start, stop
from fleetmem.inventory.model import SupervisorKind
from fleetmem.protocol.observation import Launch, Observation
from fleetmem.protocol.requests import Drained, Shutdown
from fleetmem.protocol.spec import Applied

_TIMEOUT = 300.0  # a node that starts may first have to undo a window
_CALL_TIMEOUT = 4 * _TIMEOUT
_RESTART_TIMEOUT = 5.0  # a pass waits no longer, and a slower node goes on starting


def require_supervisor(link: NodeLink, progress: Progress) -> None:
    if link.host.supervisor is not SupervisorKind.SYSTEMD:
        return
    try:
        link.remote(require_systemd, 180, progress)()
    except HostUnreachableError:
        raise
    except FleetmemError as error:
        raise FleetmemError(
            f"{error}\n  Or give the host `supervisor: process`, and only `fleetmem run` will restart its node."
        ) from error


def start_node(link: NodeLink, applied: Applied, python: str, progress: Progress = silent) -> None:
    """Of this fleetmem's own release."""
    host, name = link.host, release.release_name(shipped=link.host.ssh is not None)
    launch = Launch(
        release=name, version=__version__, python=python, supervisor=host.supervisor, port=host.port
    )
    replace_node(link, launch, applied, progress)


def replace_node(link: NodeLink, launch: Launch, applied: Applied, progress: Progress) -> None:
    """Ends the node that runs, if one does."""
    link.remote(start, _CALL_TIMEOUT, progress)(
        root=link.host.root,
        launch=launch.model_dump(mode="json"),
        templates=release.node_templates(),
        applied=applied.model_dump(mode="json"),
        shutdown=envelope(Shutdown(drain_seconds=0, restarting=True)),
        timeout=_TIMEOUT,
    )


def restart_if_dead(link: NodeLink, seen: Observation) -> str | None:
    """What systemd does for the other nodes. Returns what came of it, if it was tried."""
    is_plain = seen.launch and seen.launch.supervisor == SupervisorKind.PROCESS
    if not is_plain or seen.report or seen.unreachable or seen.downed:
        return None
    try:
        started = link.remote(restart_dead, _RESTART_TIMEOUT)(link.host.root, _RESTART_TIMEOUT)
    except FleetmemError as error:
        return f"The controller tried to start it again: {error}"
    return "The controller has started it again." if started else None


def take_down(link: NodeLink) -> Drained | None:
    """Stop the node, and have the controller leave the host alone until the next `apply`.

    Returns None if no node was running.
    """
    request = Shutdown()
    reply = link.remote(stop, _CALL_TIMEOUT)(link.host.root, envelope(request), _TIMEOUT)
    return read_reply(request, reply) if reply else None
