"""What `apply` would do to a host, and whether it may."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

from fleetmem.checks.differences import Change, differences
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.orphans import Situation, refusals
from fleetmem.controller.placements import Placement
from fleetmem.controller.transport import HostUnreachableError
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.requests import Inject
from fleetmem.protocol.spec import HostSpec

__all__ = ["Action", "HostPlan", "differences", "plan_host"]


class Action(StrEnum):
    NOTHING = "nothing"
    INJECT = "inject"
    UPDATE = "update"
    RESTART_RUNNER = "restart_runner"
    RESTART_NODE = "restart_node"
    START = "start"

    @property
    def sentence(self) -> str:
        return {
            Action.NOTHING: "no changes",
            Action.INJECT: "give the node its secrets; nothing restarts",
            Action.UPDATE: "update the node; nothing restarts",
            Action.RESTART_RUNNER: "restart the runner; the gate stays open",
            Action.RESTART_NODE: "restart the node and its runner",
            Action.START: "start the node and its runner",
        }[self]


@dataclass(frozen=True)
class HostPlan:
    host: Host
    spec: HostSpec
    seen: Observation
    action: Action
    changes: list[Change]
    refusals: list[str]
    notes: list[str]

    @property
    def is_edit(self) -> bool:
        """Whether the host is to become something else, and not just to be started."""
        return bool(self.changes) or self.action is Action.UPDATE


def plan_host(
    fleet: Fleet, host: Host, remembered: Mapping[str, Placement], start_empty: Collection[str] = ()
) -> HostPlan:
    """Changes nothing. Raises if a secret is missing, or the host cannot be asked."""
    assert host.spec
    spec, link = host.spec, fleet.link(host)
    secrets = fleet.secrets.resolve(spec.sidecar.injected_references)
    seen, replies = link.observe_with(Inject(secrets=secrets, dry_run=True))
    if seen.unreachable:
        raise HostUnreachableError(seen.unreachable)
    changes, report = differences(seen.applied, spec), seen.report
    refused = []
    if changes:
        situation = Situation(
            wanted=Placement(ssh=host.ssh, root=host.root, spec=spec),
            applied=seen.applied,
            bank=report.bank if report else link.bank((seen.applied or spec).data_dir),
            writes_waiting=bool(report and (report.journal.queued or report.journal.parked)),
            remembered=remembered,
            hosts_of_agents={agent.name: agent.host for agent in fleet.inventory.agents.values()},
            start_empty=start_empty,
        )
        refused = refusals(situation)
    action = choose_action(seen, changes, stale_secrets=bool(replies and replies[0].changed))
    return HostPlan(host, spec, seen, action, changes, refused, notes_on(seen, spec))


def choose_action(seen: Observation, changes: list[Change], *, stale_secrets: bool) -> Action:
    keys, report = {change.key.split(".")[0] for change in changes}, seen.report
    if report is None:
        return Action.START
    if "port" in keys:
        return Action.RESTART_NODE
    if keys & {"sidecar", "data_dir", "python"} or report.state not in (NodeState.SERVING, NodeState.WINDOW):
        return Action.RESTART_RUNNER
    if keys or any(sighting and sighting.renamed for sighting in (report.meter.llm, report.meter.embedder)):
        return Action.UPDATE
    return Action.INJECT if stale_secrets else Action.NOTHING


def notes_on(seen: Observation, spec: HostSpec) -> list[str]:
    notes = [
        f"{agent.name} is no longer in the inventory here. Its memories stay in the bank."
        for agent in (seen.applied.agents if seen.applied else ())
        if not spec.agent_in(agent.user_id, agent.agent_id)
    ]
    for sighting in (seen.report.meter.llm, seen.report.meter.embedder) if seen.report else ():
        if sighting and sighting.renamed:
            notes.append(
                f"accept that {sighting.asked} now answers as {sighting.named}, not {sighting.first_named}."
            )
    return notes
