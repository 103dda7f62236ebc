"""The whole fleet at one moment: the nodes' own answers, beside what the controller has stored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from fleetmem.controller.state.placements import declares_profiles
from fleetmem.daemon.observe.host_state import HostState as HostState
from fleetmem.daemon.observe.host_state import host_state_of, memories_by_agent, pending_edits
from fleetmem.daemon.state.state import Pause, State
from fleetmem.errors import ExitCode, worst
from fleetmem.inventory.model import Host, has_node
from fleetmem.operations.alerts import ControllerStatus, firing
from fleetmem.operations.fleet import FleetResult, OpenFleet
from fleetmem.protocol.observation import Observation

if TYPE_CHECKING:
    from fleetmem.hermes.memory_files import Budget


@dataclass(frozen=True)
class HostStatus:
    seen: Observation
    state: HostState
    pause: Pause | None
    pending: list[str]
    budgets: Sequence["Budget"]
    budgets_unseen: str | None  # why

    @property
    def memories(self) -> dict[str, int] | None:
        """By agent. None when the bank could not be read."""
        return memories_by_agent(self.seen.report) if self.seen.report else None


@dataclass(frozen=True)
class FleetStatus:
    at: float
    hosts: list[HostStatus]
    controller: ControllerStatus

    @property
    def exit_code(self) -> ExitCode:
        unseen = (ExitCode.UNKNOWN for host in self.hosts if host.budgets_unseen)
        return worst(*(host.state.exit_code for host in self.hosts), *unseen)


def run(fleet: OpenFleet, limit: Sequence[str]) -> FleetStatus:
    hosts = fleet.inventory.select(limit)
    answers = fleet.each([host for host in hosts if has_node(host)], lambda host: fleet.link(host).observe())
    reached = [host for host in hosts if not (host.name in answers and answers[host.name].unreachable)]
    budgets, errors = _budgets(fleet, [host for host in reached if declares_profiles(fleet.inventory, host)])
    now, names = time.time(), {host.name for host in hosts}
    with State(fleet.state_folder, create=False) as state:
        pauses = state.pauses_at(now)
    controller = firing(fleet.state_folder)
    alerts = [a for a in controller.alerts if not a.finding.hosts or names & set(a.finding.hosts)]

    def status_of(host: Host) -> HostStatus:
        seen = answers.get(host.name) or Observation(host=host.name)
        files, unseen = budgets.get(host.name, ()), str(errors[host.name]) if host.name in errors else None
        pause, pending = pauses.get(host.name), pending_edits(host, seen)
        return HostStatus(seen, host_state_of(host, seen), pause, pending, files, unseen)

    return FleetStatus(now, list(map(status_of, hosts)), replace(controller, alerts=alerts))


def _budgets(fleet: OpenFleet, hosts: Sequence[Host]) -> FleetResult[dict[str, list["Budget"]]]:
    if not hosts:
        return FleetResult({}, {})
    from fleetmem.controller.profiles.survey import read_budgets

    return fleet.try_each(hosts, lambda host: read_budgets(fleet.link(host)))
