"""What `status` shows: the nodes' own answers, beside what the controller has stored."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from fleetmem.alerts.lifecycle import Alert
from fleetmem.checks.differences import differences
from fleetmem.checks.strays import memory_counts
from fleetmem.controller.fleet import Fleet, caught, has_node
from fleetmem.controller.state.profiled_hosts import declares_profiles
from fleetmem.daemon.observe.host_state import HostState, standing_of
from fleetmem.daemon.state.lock import controller_is_running
from fleetmem.daemon.state.state import LastPass, Pause, State
from fleetmem.errors import ExitCode, FleetmemError, worst
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport

if TYPE_CHECKING:
    from fleetmem.hermes.memory_files import Budget


@dataclass(frozen=True)
class HostStatus:
    seen: Observation
    standing: HostState
    pause: Pause | None
    pending: list[str]
    budgets: Sequence["Budget"] = ()
    budgets_unseen: str | None = None  # why


@dataclass(frozen=True)
class FleetStatus:
    at: float
    hosts: list[HostStatus]
    alerts: list[Alert]
    last_pass: LastPass | None
    controller_running: bool
    outbox: int

    @property
    def exit_code(self) -> ExitCode:
        unseen = (ExitCode.UNKNOWN for host in self.hosts if host.budgets_unseen)
        return worst(*(host.standing.exit_code for host in self.hosts), *unseen)


def take_glance(fleet: Fleet, hosts: Sequence[Host], state_folder: Path) -> FleetStatus:
    answers = fleet.each([host for host in hosts if has_node(host)], lambda host: fleet.link(host).observe())
    reached = [host for host in hosts if not (host.name in answers and answers[host.name].unreachable)]
    budgets = _budgets(fleet, [host for host in reached if declares_profiles(fleet.inventory, host)])
    now, names = time.time(), {host.name for host in hosts}
    with State(state_folder, create=False) as state:
        pauses, last_pass, waiting = state.pauses_at(now), state.last_pass.get(), len(state.outbox.names())
        alerts = [a for a in state.firing() if not a.finding.hosts or names & set(a.finding.hosts)]
    glances = []
    for host in hosts:
        seen = answers.get(host.name) or Observation(host=host.name)
        glance = HostStatus(seen, standing_of(host, seen), pauses.get(host.name), pending_edits(host, seen))
        found = budgets.get(host.name, ())
        glances.append(
            replace(glance, budgets_unseen=str(found))
            if isinstance(found, FleetmemError)
            else replace(glance, budgets=found)
        )
    return FleetStatus(now, glances, alerts, last_pass, controller_is_running(state_folder), waiting)


def _budgets(fleet: Fleet, hosts: Sequence[Host]) -> Mapping[str, Sequence["Budget"] | FleetmemError]:
    if not hosts:
        return {}
    from fleetmem.controller.profiles.survey import read_budgets

    return fleet.each(hosts, caught(lambda host: read_budgets(fleet.link(host))))


def pending_edits(host: Host, seen: Observation) -> list[str]:
    if seen.applied is None or host.spec is None or seen.applied == host.spec:
        return []
    return [str(change) for change in differences(seen.applied, host.spec)]


def memories_by_agent(report: NodeReport) -> dict[str, int] | None:
    """None when the bank could not be read."""
    if report.bank.error:
        return None
    counts = memory_counts(report.bank, report.spec)
    return {agent.name: counts.get((agent.user_id, agent.agent_id), 0) for agent in report.spec.agents}
