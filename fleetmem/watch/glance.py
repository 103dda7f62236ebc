"""What `status` shows: the nodes' own answers, beside what the controller has stored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetmem.alerts.lifecycle import Alert
from fleetmem.checks.differences import differences
from fleetmem.controller.fleet import Fleet, has_node
from fleetmem.errors import ExitCode, worst
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import Mode
from fleetmem.watch.lock import controller_is_running
from fleetmem.watch.standing import Standing, standing_of
from fleetmem.watch.state import LastPass, Pause, State


@dataclass(frozen=True)
class HostGlance:
    seen: Observation
    standing: Standing
    pause: Pause | None
    pending: list[str]


@dataclass(frozen=True)
class Glance:
    at: float
    hosts: list[HostGlance]
    alerts: list[Alert]
    last_pass: LastPass | None
    controller_running: bool
    outbox: int

    @property
    def exit_code(self) -> ExitCode:
        return worst(*(host.standing.exit_code for host in self.hosts))


def take_glance(fleet: Fleet, hosts: Sequence[Host], state_folder: Path) -> Glance:
    answers = fleet.each([host for host in hosts if has_node(host)], lambda host: fleet.link(host).observe())
    now, names = time.time(), {host.name for host in hosts}
    with State(state_folder, create=False) as state:
        pauses, last_pass, waiting = state.pauses_at(now), state.last_pass.get(), len(state.outbox.names())
        alerts = [a for a in state.firing() if not a.finding.hosts or names & set(a.finding.hosts)]
    glances = []
    for host in hosts:
        seen = answers.get(host.name) or Observation(host=host.name)
        glances.append(
            HostGlance(seen, standing_of(host, seen), pauses.get(host.name), pending_edits(host, seen))
        )
    return Glance(now, glances, alerts, last_pass, controller_is_running(state_folder), waiting)


def pending_edits(host: Host, seen: Observation) -> list[str]:
    if seen.applied is None or host.spec is None or seen.applied == host.spec:
        return []
    return [str(change) for change in differences(seen.applied, host.spec)]


def memories_by_agent(report: NodeReport) -> dict[str, int] | None:
    """None when the bank could not be read."""
    if report.bank.error:
        return None
    collection = report.bank.collection(report.spec.sidecar.chroma_collection)
    lite = report.spec.sidecar.mode is Mode.LITE  # it stores only unextracted text
    counts = (
        {(n.user_id, n.agent_id): n.memories + lite * n.raw for n in collection.namespaces}
        if collection
        else {}
    )
    return {agent.name: counts.get((agent.user_id, agent.agent_id), 0) for agent in report.spec.agents}
