"""What has happened: each host's windows, its rollouts and its samples, and what was done from the console."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fleetmem.daemon.state.state import Action as Action
from fleetmem.daemon.state.state import Rollout as Rollout
from fleetmem.daemon.state.state import State
from fleetmem.daemon.state.timeline import Series as Series
from fleetmem.operations.fleet import OpenFleet, ask_nodes
from fleetmem.protocol.requests import GetWindows
from fleetmem.protocol.windows import WindowRecord

_ACTIONS_KEPT = 1000


@dataclass(frozen=True)
class FleetHistory:
    """Newest first."""

    windows: list[tuple[str, WindowRecord]]  # each with its host
    rollouts: list[Rollout]
    actions: list[Action]
    unanswered: dict[str, str] = field(default_factory=dict)  # why, by host


def run(fleet: OpenFleet, limit: Sequence[str], last: int) -> FleetHistory:
    """From the nodes themselves. At most `last` windows and `last` rollouts of each host, and `last` actions."""
    hosts = fleet.inventory.select(limit)
    replies, unanswered = ask_nodes(fleet, hosts, GetWindows(limit=last))
    windows = [(host, window) for host, reply in replies.items() for window in reply.windows]
    windows.sort(key=lambda entry: -entry[1].started)
    with State(fleet.state_folder, create=False) as state:
        known, actions = _rollouts(state), _actions(state, [host.name for host in hosts] if limit else [])
    rollouts = [rollout for host in hosts for rollout in [r for r in known if r.host == host.name][:last]]
    rollouts.sort(key=lambda rollout: -rollout.started)
    return FleetHistory(windows, rollouts, actions[:last], unanswered)


def recorded(state_folder: Path, since: float, host: str | None = None) -> FleetHistory:
    """As the controller has seen it, so no host is asked."""
    with State(state_folder, create=False) as state:
        return FleetHistory(
            state.timeline.windows(since, host),
            [r for r in _rollouts(state) if r.started >= since and host in (None, r.host)],
            [a for a in _actions(state, [host] if host else []) if a.started >= since],
        )


def series(state_folder: Path, host: str, agent: str, start: int, width: int) -> Series:
    with State(state_folder, create=False) as state:
        return state.timeline.series(host, agent, start, width)


def record_action(state_folder: Path, key: str, action: Action) -> None:
    with State(state_folder) as state, state.transaction():
        state.actions.put(action, key)
        state.actions.keep_newest(_ACTIONS_KEPT)


def _rollouts(state: State) -> list[Rollout]:
    return sorted(state.rollouts.all().values(), key=lambda rollout: -rollout.started)


def _actions(state: State, hosts: Sequence[str]) -> list[Action]:
    newest_first = reversed(state.actions.all().values())
    return [a for a in newest_first if not hosts or not a.hosts or set(hosts) & set(a.hosts)]
