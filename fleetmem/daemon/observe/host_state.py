"""What `status` and the page both say of a host: its state in one word, its pending edits and its memories."""

from enum import StrEnum

from fleetmem.checks.bank import memory_counts
from fleetmem.checks.differences import differences
from fleetmem.errors import ExitCode
from fleetmem.inventory.model import Host, has_node
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport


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


def host_state_of(host: Host, seen: Observation) -> HostState:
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


def pending_edits(host: Host, seen: Observation) -> list[str]:
    if seen.applied is None or host.spec is None or seen.applied == host.spec:
        return []
    return [str(change) for change in differences(seen.applied, host.spec)]


def memories_by_agent(report: NodeReport) -> dict[str, int] | None:
    """None when the bank could not be read."""
    if report.bank.error:
        return None
    counts = memory_counts(report.bank, report.spec)
    return {agent.name: counts.get(agent.ids, 0) for agent in report.spec.agents}
