"""What `apply` would do to a host, and whether it may."""

import threading
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

from fleetmem.checks.differences import Change, differences
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.install import release
from fleetmem.controller.rollout.obstacles import in_the_way, leftover_jobs
from fleetmem.controller.rollout.orphans import HostEdit, leaves_a_sound_bank, refusals
from fleetmem.controller.state.placements import Placement
from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.report import BankFacts, NodeState
from fleetmem.protocol.requests import Inject
from fleetmem.protocol.spec import HostSpec, is_version_1
from fleetmem.protocol.tokens import token_problems

_NODE_KEYS = ("fleetmem", "supervisor", "units")
_naming = threading.Lock()  # or each host's thread would hash the release before the first has cached it


class Action(StrEnum):
    NOTHING = "nothing"
    INJECT = "inject"
    FINISH = "finish"
    UPDATE = "update"
    RESTART_RUNNER = "restart_runner"
    RESTART_NODE = "restart_node"
    START = "start"

    @property
    def sentence(self) -> str:
        return {
            Action.NOTHING: "no changes",
            Action.INJECT: "give the node its secrets; nothing restarts",
            Action.FINISH: "verify the apply that was interrupted; nothing restarts",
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
    starts_empty: bool = False  # the node is to serve its bank even if that lacks what it held

    @property
    def is_edit(self) -> bool:
        """Whether its spec is to change, so that the models are tried first."""
        return any(change.key not in _NODE_KEYS for change in self.changes) or self.action is Action.UPDATE

    @property
    def is_change(self) -> bool:
        """Whether the host is to become something else, and not just to be started."""
        return bool(self.changes) or self.is_edit or self.seen.rollback_point is not None


def plan_host(
    fleet: Fleet, host: Host, remembered: Mapping[str, Placement], start_empty: Collection[str] = ()
) -> HostPlan:
    """Changes nothing. Raises if a secret is missing, or the host cannot be asked."""
    assert host.spec
    spec, link = host.spec, fleet.link(host)
    secrets = fleet.secrets.resolve(spec.injected_references)
    tokens = {
        agent.name: secrets[agent.token] for agent in spec.agents if agent.token and agent.token in secrets
    }
    if problems := token_problems(tokens):
        raise BadInputError(f"{'; '.join(problems.values())}. Nothing was changed.")
    seen, replies = link.observe_with(Inject(secrets=secrets, dry_run=True))
    with _naming:
        own_release = release.release_name(shipped=host.ssh is not None)
    of_node = node_changes(host, seen, own_release)
    edits, report = differences(seen.applied, spec), seen.report
    refused, notes = [], notes_on(seen, spec)
    starts_empty = bool(spec.agents) and all(agent.name in start_empty for agent in spec.agents)
    new_bank = seen.applied is None or seen.applied.data_dir != spec.data_dir
    if edits:
        situation = HostEdit(
            wanted=Placement(ssh=host.ssh, root=host.root, spec=spec),
            applied=seen.applied,
            bank=report.bank if report else link.bank((seen.applied or spec).data_dir),
            writes_waiting=bool(report and (report.journal.queued or report.journal.parked)),
            remembered=remembered,
            hosts_of_agents={agent.name: agent.host for agent in fleet.inventory.agents.values()},
            start_empty=start_empty,
        )
        refused = refusals(situation)
        starts_empty |= leaves_a_sound_bank(situation)
        notes += notes_on_bank(situation.bank, seen.applied, spec)
        if seen.applied is None and situation.bank.collections:
            notes += leftover_jobs(link, spec)
    if seen.lost and not seen.lost.bank_is_lost:
        notes.append(f"{seen.lost.evidence}. The writes that waited in its journal are lost.")
    elif seen.lost and not starts_empty:
        refused.insert(0, f"{seen.lost.evidence}. {seen.lost.fix}")
    refused += in_the_way(link, spec, seen, of_bank=new_bank)
    changes = edits + of_node
    action = choose_action(seen, changes, stale_secrets=bool(replies and replies[0].changed))
    return HostPlan(host, spec, seen, action, changes, refused, notes, starts_empty)


def node_changes(host: Host, seen: Observation, own_release: str) -> list[Change]:
    """How the node itself would change, beside its spec. Raises if it may not be changed."""
    launch, service = seen.launch, seen.service
    if launch and release.is_newer(launch.version):
        raise FleetmemError(
            f"its node is fleetmem {launch.version}, which is newer than this one. Upgrade the controller."
        )
    # A node of an older release may give answers that cannot be read. It is replaced, and asked nothing.
    if seen.unreachable and (launch is None or launch.release == own_release):
        raise HostUnreachableError(seen.unreachable)
    if launch is None:
        return [Change("fleetmem", None, own_release)] if seen.report else []
    stopped = seen.report and service and not service.error and not service.is_active
    pairs = {
        "fleetmem": (launch.release or "a start that did not finish", own_release),
        "supervisor": (launch.supervisor, host.supervisor.value),
    }
    return [
        *(Change(key, before, after) for key, (before, after) in pairs.items() if before != after),
        *(Change("units", drift, None) for drift in (service.drift if service else ())),
        *([Change("units", "not active", "active")] if stopped else []),
    ]


def choose_action(seen: Observation, changes: list[Change], *, stale_secrets: bool) -> Action:
    keys, report = {change.key.split(".")[0] for change in changes}, seen.report
    if report is None:
        return Action.RESTART_NODE if seen.unreachable else Action.START
    if keys & {"port", *_NODE_KEYS}:
        return Action.RESTART_NODE
    if keys & {"sidecar", "data_dir", "python"} or report.state not in (NodeState.SERVING, NodeState.WINDOW):
        return Action.RESTART_RUNNER
    if keys or any(model and model.renamed for model in (report.meter.llm, report.meter.embedder)):
        return Action.UPDATE
    if seen.rollback_point:
        return Action.FINISH
    return Action.INJECT if stale_secrets else Action.NOTHING


def notes_on_bank(bank: BankFacts, applied: HostSpec | None, spec: HostSpec) -> list[str]:
    before, after = applied.sidecar.version if applied else bank.version, spec.sidecar.version
    if before == after:
        return []
    notes = []
    if any(collection.rows for collection in bank.collections):
        what = f"upgraded from Hy-Memory {before} to {after}" if before else "taken over where it lies"
        notes.append(f"the bank is {what}, in a window: after a snapshot, to which a failure goes back.")
    users = [agent.user_id for agent in spec.agents]
    sharing = [agent.name for agent in spec.agents if users.count(agent.user_id) > 1]
    if sharing and not is_version_1(after):
        notes.append(
            f"{' and '.join(sharing)} share a user id, so Hy-Memory {after} lets them overwrite each other's "
            f"facts. To part them first: fleetmem repair namespace {spec.name}"
        )
    return notes


def notes_on(seen: Observation, spec: HostSpec) -> list[str]:
    notes = [
        f"{agent.name} is no longer in the inventory here. Its memories stay in the bank."
        for agent in (seen.applied.agents if seen.applied else ())
        if not spec.agent_in(*agent.ids) and not (seen.report and agent.name in seen.report.moving)
    ]
    if seen.service and not seen.service.lingers:
        notes.append(
            f"the node ends with the last login. Run there: sudo loginctl enable-linger {seen.service.user}"
        )
    for model in (seen.report.meter.llm, seen.report.meter.embedder) if seen.report else ():
        if model and model.renamed:
            notes.append(f"accept that {model.asked} now answers as {model.named}, not {model.first_named}.")
    return notes
