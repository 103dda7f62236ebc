"""Each host's windows, which its node keeps, and its rollouts, which the controller keeps."""

from collections.abc import Sequence
from dataclasses import dataclass

from fleetmem.daemon.state.state import Rollout as Rollout
from fleetmem.daemon.state.state import State
from fleetmem.operations.fleet import OpenFleet, ask_nodes
from fleetmem.protocol.requests import GetWindows
from fleetmem.protocol.windows import WindowRecord


@dataclass(frozen=True)
class FleetHistory:
    """Newest first."""

    windows: list[tuple[str, WindowRecord]]  # each with its host
    rollouts: list[Rollout]
    unanswered: dict[str, str]  # why, by host


def run(fleet: OpenFleet, limit: Sequence[str], last: int) -> FleetHistory:
    """At most `last` windows and `last` rollouts of each host."""
    hosts = fleet.inventory.select(limit)
    replies, unanswered = ask_nodes(fleet, hosts, GetWindows(limit=last))
    windows = [(host, window) for host, reply in replies.items() for window in reply.windows]
    windows.sort(key=lambda entry: -entry[1].started)
    with State(fleet.state_folder, create=False) as state:
        known = sorted(state.rollouts.all().values(), key=lambda rollout: -rollout.started)
    rollouts = [rollout for host in hosts for rollout in [r for r in known if r.host == host.name][:last]]
    rollouts.sort(key=lambda rollout: -rollout.started)
    return FleetHistory(windows, rollouts, unanswered)
