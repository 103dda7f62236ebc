"""Where an agent is, where the inventory puts it, and whether it may go there. Pure."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Inventory, has_node
from fleetmem.protocol.moves import Departure
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import AgentSpec, HostSpec, Mode


@dataclass(frozen=True)
class Move:
    source: str
    target: str  # not the departure's host, from which the agent may have moved on since
    departure: Departure
    agent: AgentSpec  # as it will be
    begun: bool
    called_off: bool = False  # the inventory has put it back where it was

    @property
    def stays_on_host(self) -> bool:
        return self.source == self.target

    @property
    def keeps_ids(self) -> bool:
        return self.agent.ids == self.departure.agent.ids


def parse(options: Sequence[str], inventory: Inventory) -> dict[str, str]:
    """Each agent's new name, by its old one."""
    names: dict[str, str] = {}
    for term in (term.strip() for option in options for term in option.split(",")):
        old, renames, new = map(str.strip, term.partition("="))
        new = new if renames else old
        if (
            not old
            or new not in inventory.agents
            or not has_node(inventory.hosts[inventory.agents[new].host])
        ):
            raise BadInputError(
                f'--move {term}: the inventory has no agent "{new}" on a host with a sidecar. '
                "Edit it first, and then give AGENT or OLD=NEW."
            )
        if old != new and old in inventory.agents:
            raise BadInputError(f"--move {term}: {old} is still in the inventory. Rename it there first.")
        if names.setdefault(old, new) != new or list(names.values()).count(new) > 1:
            raise BadInputError(f"--move {term}: that agent is named twice.")
    return names


def moves_of(
    old: str,
    new: str,
    inventory: Inventory,
    reports: Mapping[str, NodeReport],
    departures: Mapping[str, Sequence[Departure]],
) -> list[Move]:
    """The move that is due, and the earlier ones of this agent, whose hosts may hold writes that came late."""
    target = inventory.hosts[inventory.agents[new].host].spec
    assert target
    agent, there, moves = target.agent_named(new), reports.get(target.name), []
    if there and any(each.name == new and each.ids != agent.ids for each in there.spec.agents):
        raise BadInputError(
            f"--move: {new} has other ids on {target.name}. For that: fleetmem repair namespace {target.name}"
        )
    for host, report in reports.items():
        applied = next((each for each in report.spec.agents if each.name == old), None)
        begun = next((each for each in departures[host] if each.agent.name == old), None)
        if begun and applied and begun.agent.ids != applied.ids:
            begun = None  # an earlier agent of that name has left
        if begun and not begun.arrived and (host, old) == (target.name, new) and begun.new_host != host:
            moves.append(Move(host, target.name, begun, agent, begun=True, called_off=True))
        elif (
            begun
            and (begun.new_host, begun.heir.name) != (target.name, new)
            and (applied or not begun.arrived)
        ):
            raise FleetmemError(
                f"{old} is half way from {host} to {begun.new_host}. Put it on {begun.new_host} in the inventory, "
                f"as {begun.heir.name}, and finish that first: fleetmem apply {begun.flag}"
            )
        elif begun and (host, old) != (target.name, new):
            moves.append(Move(host, target.name, begun, agent, begun=True))
        elif applied and (host, old) != (target.name, new):
            shares = there is not None and host != target.name and _has_basic_info(there, agent.user_id)
            departure = Departure(
                agent=applied,
                whole_user=not shares and _has_user_alone(applied, report, inventory.hosts[host].spec),
                home=None,
                new_host=target.name,
                heir=agent,
                with_basic_info=not shares,
            )
            moves.append(Move(host, target.name, departure, agent, begun=False))
    return moves


def refusal(move: Move, source: NodeReport, target: HostSpec, there: NodeReport | None) -> str | None:
    old, before, after = move.departure.agent, source.spec.sidecar.mode, target.sidecar.mode
    if source.runner is None:
        return f"no runner serves on {move.source}, so its bank cannot be read. See `fleetmem verify`."
    if (before is Mode.LITE) != (after is Mode.LITE):
        return f"{move.source} is in mode {before} and {target.name} in {after}, which stores memories differently."
    counts = source.runner.graph.schemas if source.runner.graph else ()
    if after is not Mode.ULTRA and any((count.user_id, count.agent_id) == old.ids for count in counts):
        return f"{target.name} is in mode {after}, and cannot hold its schemas. Forget those, or use ultra."
    heir = there and there.spec.agent_in(*move.agent.ids)
    if (
        there
        and not move.begun
        and ((heir and heir != old) or any(a.name == move.agent.name for a in there.spec.agents))
    ):
        return f"{target.name} has an agent with the name or the ids of {move.agent.name} already."
    if (
        there
        and not (move.begun or (move.stays_on_host and move.keeps_ids))
        and move.agent.ids in _in_bank(there)
    ):
        return (
            f"{target.name} holds older memories under its ids, which would be mixed with these. To be rid of them: "
            f"`fleetmem memory forget --agent {'/'.join(move.agent.ids)} --all --limit {target.name}`."
        )
    return None


def _in_bank(report: NodeReport) -> set[tuple[str, str]]:
    return {(n.user_id, n.agent_id) for collection in report.bank.collections for n in collection.namespaces}


def _has_basic_info(report: NodeReport, user_id: str) -> bool:
    return (user_id, "") in _in_bank(report)


def _has_user_alone(agent: AgentSpec, report: NodeReport, wanted: HostSpec | None) -> bool:
    agents = (*report.spec.agents, *(wanted.agents if wanted else ()))
    others = _in_bank(report) | {each.ids for each in agents}
    return not any(
        user_id == agent.user_id and agent_id not in ("", agent.agent_id) for user_id, agent_id in others
    )
