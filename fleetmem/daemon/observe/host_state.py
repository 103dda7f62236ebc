"""Where a host stands, in one word."""

from enum import StrEnum

from fleetmem.controller.fleet import has_node
from fleetmem.errors import ExitCode
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import Observation


class HostState(StrEnum):
    """A node's own state, or why there is none to ask."""

    SERVING = "serving"
    STARTING = "starting"
    WINDOW = "window"
    WAITING_FOR_SECRETS = "waiting_for_secrets"
    BLOCKED = "blocked"
    RESTARTING = "restarting"
    DOWN = "down"
    LOST = "lost"
    NOT_APPLIED = "not_applied"
    STOPPED = "stopped"
    UNREACHABLE = "unreachable"
    UNMANAGED = "unmanaged"

    @property
    def left_alone(self) -> bool:
        return self in (HostState.NOT_APPLIED, HostState.STOPPED)

    @property
    def exit_code(self) -> ExitCode:
        if self is HostState.UNREACHABLE:
            return ExitCode.UNKNOWN
        broken = (
            HostState.WAITING_FOR_SECRETS,
            HostState.BLOCKED,
            HostState.RESTARTING,
            HostState.DOWN,
            HostState.LOST,
        )
        return ExitCode.FAILED if self in broken else ExitCode.OK


def standing_of(host: Host, seen: Observation) -> HostState:
    if seen.unreachable:
        return HostState.UNREACHABLE
    if not has_node(host):
        return HostState.UNMANAGED
    if seen.report is not None:
        return HostState(seen.report.state.value)
    if seen.lost:
        return HostState.LOST
    if seen.downed:
        return HostState.STOPPED
    return HostState.NOT_APPLIED if seen.applied is None else HostState.DOWN
