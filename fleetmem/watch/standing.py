"""Where a host stands, in one word."""

from enum import StrEnum

from fleetmem.controller.fleet import has_node
from fleetmem.errors import ExitCode
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import Observation


class Standing(StrEnum):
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
        return self in (Standing.NOT_APPLIED, Standing.STOPPED)

    @property
    def exit_code(self) -> ExitCode:
        if self is Standing.UNREACHABLE:
            return ExitCode.UNKNOWN
        broken = (
            Standing.WAITING_FOR_SECRETS,
            Standing.BLOCKED,
            Standing.RESTARTING,
            Standing.DOWN,
            Standing.LOST,
        )
        return ExitCode.FAILED if self in broken else ExitCode.OK


def standing_of(host: Host, seen: Observation) -> Standing:
    if seen.unreachable:
        return Standing.UNREACHABLE
    if not has_node(host):
        return Standing.UNMANAGED
    if seen.report is not None:
        return Standing(seen.report.state.value)
    if seen.lost:
        return Standing.LOST
    if seen.downed:
        return Standing.STOPPED
    return Standing.NOT_APPLIED if seen.applied is None else Standing.DOWN
