"""`apply --move`: take agents to where the inventory now puts them, or give them their new names.

The old host parks the agent's writes, and keeps a record of the move. The new host is told of the agent only once
it holds the whole, checked copy, and only then does the old copy go. Any step may be repeated.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace

from fleetmem.controller.moves import carry, route
from fleetmem.controller.moves.route import Move
from fleetmem.controller.profiles.survey import applied_profiles
from fleetmem.controller.rollout.locks import sole_apply
from fleetmem.controller.rollout.sidecars import apply_sidecars
from fleetmem.controller.state.placements import Placements
from fleetmem.controller.transport.link import NodeLink, OlderNodeError
from fleetmem.controller.windows.run import run_window, run_windows
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.host.archive import entries as archive
from fleetmem.host.hermes import home as hermes_home
from fleetmem.inventory.model import Host
from fleetmem.operations import apply
from fleetmem.operations.events import Listener, progress_to, stage
from fleetmem.operations.fleet import OpenFleet, errors_in
from fleetmem.protocol import windows
from fleetmem.protocol.moves import DeleteOldCopy, Depart, Departure, DiscardCopy, GetDepartures, Stay
from fleetmem.protocol.observation import Observation
from fleetmem.protocol.requests import OpenWindow
from fleetmem.wording import counted

_AGAIN = "Nothing is lost, and its writes wait. Run the same command again to finish."


def run(
    fleet: OpenFleet,
    limit: Sequence[str],
    asked: Sequence[str],
    listener: Listener,
    start_empty: Collection[str] = (),
) -> apply.FleetPlan:
    """The moves, and with them an ordinary apply."""
    apply.require_agents(fleet, start_empty)
    names = route.parse(asked, fleet.inventory)
    with stage(listener, "the hosts' reports", "Nothing was moved."):
        seen = _observe_serving(fleet, limit, names, listener)
        found = _find(fleet, names, seen)
        moves = [move for move in found if not move.called_off]
        involved = list(dict.fromkeys(name for move in moves for name in (move.source, move.target)))
        _make_ready(fleet, involved, seen, names, listener)
    with stage(listener, "the memories to be copied and checked", _AGAIN), sole_apply(fleet.state_folder):
        for move in (move for move in found if move.called_off):
            _call_off(fleet, move, listener)
        moves = [_step(_copy, fleet, move, listener) for move in moves]
    done = apply.run(
        fleet,
        limit and [*limit, *involved],
        listener,
        start_empty={*start_empty, *(move.agent.name for move in moves)},
    )
    with (
        stage(listener, "a backup of the new copy, and the removal of the old", _AGAIN),
        sole_apply(fleet.state_folder, _AGAIN),
    ):
        for move in moves:
            if failed := [name for name in (move.source, move.target) if name in done.errors]:
                progress_to(listener, move.agent.name)(
                    f"its old copy stays until {failed[0]} is applied. {_AGAIN}"
                )
            else:
                _step(_leave, fleet, move, listener)
    return done


def _observe_serving(
    fleet: OpenFleet, limit: Sequence[str], names: Mapping[str, str], listener: Listener
) -> dict[str, Observation]:
    """Only a node knows of a move that it has begun, and a plain `apply` refuses to start the old one."""
    seen = fleet.each(fleet.nodes(), lambda host: fleet.link(host).observe())
    selected = {host.name for host in fleet.nodes(limit)}
    stopped = [
        name
        for name, each in seen.items()
        if each.applied and not each.unreachable and not (each.report and each.report.runner)
        if name in selected or any(agent.name in names for agent in each.applied.agents)
    ]
    if stopped:
        _make_ready(fleet, stopped, seen, names, listener)
    return seen | {name: fleet.link(fleet.inventory.hosts[name]).observe() for name in stopped}


def _find(fleet: OpenFleet, names: Mapping[str, str], seen: Mapping[str, Observation]) -> list[Move]:
    """It changes nothing."""
    hosts, remembered = fleet.inventory.hosts, Placements(fleet.state_folder).read()
    reports = {name: each.report for name, each in seen.items() if each.report}
    departures = {name: _departures(fleet.link(hosts[name])) for name in reports}
    moves = []
    for old, new in names.items():
        target = hosts[fleet.inventory.agents[new].host]
        found = route.moves_of(old, new, fleet.inventory, reports, departures)
        due = [move for move in found if not (move.departure.arrived or move.called_off)]
        is_there = target.name in reports and any(a.name == new for a in reports[target.name].spec.agents)
        silent = [
            name
            for name, placement in remembered.items()
            if name not in reports and any(agent.name == old for agent in placement.spec.agents)
        ]
        if not found and (silent or not is_there):
            where = f" It was on {silent[0]}, which must be in the inventory, and serve." if silent else ""
            raise (CouldNotTellError if silent else BadInputError)(
                f"--move: no host that answers has {old}.{where}"
            )
        if len(due) > 1:
            raise FleetmemError(
                f"{old} is on {' and on '.join(move.source for move in due)}. Apply one of them first."
            )
        for move in found:
            moves.append(_checked(fleet, move, target, seen) if move in due else move)
    return moves


def _departures(link: NodeLink) -> Sequence[Departure]:
    try:
        return link.call(GetDepartures()).departures
    except OlderNodeError:
        return ()  # it cannot have begun a move, and is upgraded before it does


def _checked(fleet: OpenFleet, move: Move, target: Host, seen: Mapping[str, Observation]) -> Move:
    source, report = _source(fleet, move), seen[move.source].report
    new_home = fleet.inventory.agents[move.agent.name].home
    assert report and target.spec
    if why := route.refusal(move, report, target.spec, seen[target.name].report):
        raise FleetmemError(f"{move.departure.agent.name} cannot move: {why} Nothing was changed.")
    if move.begun or not (profile := applied_profiles(source).get(move.departure.agent.name)):
        return move
    link, old_home = fleet.link(target), profile.spec.home
    is_copied = new_home and not carry.is_same_folder(source, old_home, link, new_home)
    if is_copied and new_home and link.remote(hermes_home.has_memories)(new_home):
        raise FleetmemError(
            f"{new_home} on {target.name} has sessions or memory files of its own. Move it away. Nothing was changed."
        )
    return replace(move, departure=move.departure.model_copy(update={"home": old_home}))


def _make_ready(
    fleet: OpenFleet,
    names: Sequence[str],
    seen: Mapping[str, Observation],
    moving: Mapping[str, str],
    listener: Listener,
) -> None:
    """Each host gets this release and its new settings, and keeps the agents that it has."""
    hosts = []
    for host in (fleet.inventory.hosts[name] for name in names):
        assert host.spec
        applied = seen[host.name].applied
        agents = (
            applied.agents if applied else tuple(a for a in host.spec.agents if a.name not in moving.values())
        )
        hosts.append(replace(host, spec=host.spec.model_copy(update={"agents": agents})))
    for name, error in errors_in(
        apply_sidecars(fleet, hosts, fleet.state_folder, (), progress_to(listener))
    ).items():
        raise error.reworded(f"{name}: {error}\nNo agent was moved.")


def _step(
    step: Callable[[OpenFleet, Move, Listener], Move], fleet: OpenFleet, move: Move, listener: Listener
) -> Move:
    try:
        return step(fleet, move, listener)
    except FleetmemError as error:
        what = f"{move.departure.agent.name}, from {move.source} to {move.target}"
        raise error.reworded(f"moving {what}: {str(error).rstrip('.')}.\n{_AGAIN}") from error


def _call_off(fleet: OpenFleet, move: Move, listener: Listener) -> None:
    away, progress = move.departure.new_host, progress_to(listener, move.agent.name)
    _source(fleet, move).call(Stay(departure=move.departure))
    progress(f"its move to {away} is called off")
    try:
        fleet.link(fleet.node_named(away)).call(DiscardCopy(agent=move.departure.heir))
    except FleetmemError as error:
        progress(f"warning: {away} may keep part of a copy: {error}")


def _copy(fleet: OpenFleet, move: Move, listener: Listener) -> Move:
    source, target = _source(fleet, move), _target(fleet, move)
    progress = progress_to(listener, move.agent.name)
    if not move.departure.arrived:
        progress(f"its writes wait on {move.source} from now on")
        source.call(Depart(departure=move.departure))
        if not move.stays_on_host:
            carry.carry_memories(move, source, target, progress)
        elif not move.keeps_ids:
            _refile(fleet, move, listener)
        carry.carry_archive(move, source, target)
        old_home, new_home = move.departure.home, fleet.inventory.agents[move.agent.name].home
        if old_home and new_home and not carry.is_same_folder(source, old_home, target, new_home):
            files = carry.carry_home(source, old_home, target, new_home)
            progress(f"copied and checked {counted(files, 'file')} of its Hermes home")
        move = replace(move, departure=move.departure.model_copy(update={"arrived": True}))
        source.call(Depart(departure=move.departure))
        progress("its new copy is whole")
    _pass_writes_on(fleet, move, listener)
    return move


def _refile(fleet: OpenFleet, move: Move, listener: Listener) -> None:
    """On the same host, the bank's own repair gives the memories their new ids."""
    old, host = move.departure.agent, fleet.inventory.hosts[move.source]
    job = windows.Repair(
        kind=windows.RepairKind.NAMESPACE,
        moves=(windows.Move(source=old.ids, target=move.agent.ids),),
        renamed={old.name: move.agent.ids},
    )
    request = OpenWindow(
        window_id=windows.new_window_id(), kind=windows.WindowKind.REPAIR, repair=job, keep=None
    )
    record = run_window(fleet, host, request, progress_to(listener))
    if not record.ok:
        raise FleetmemError(f"its window failed{record.bank_afterwards}: {record.reason}")


def _leave(fleet: OpenFleet, move: Move, listener: Listener) -> Move:
    source, old, progress = _source(fleet, move), move.departure, progress_to(listener, move.agent.name)
    _pass_writes_on(fleet, move, listener)
    if not move.stays_on_host:
        _back_up(fleet, fleet.inventory.hosts[move.target], listener)
        source.call(DeleteOldCopy(departure=old))
        progress(f"its old copy on {move.source} is deleted")
    if not old.with_basic_info:
        progress(
            f"note: it shares the basic info that its user has on {move.target}. The old one stays on {move.source}"
        )
    carry.carry_archive(move, source, _target(fleet, move))  # what its old Hermes has evicted since the copy
    source.remote(archive.remove_agent)(source.host.root, old.agent.name)
    _pass_writes_on(fleet, move, listener)
    new_home = fleet.inventory.agents[move.agent.name].home
    if old.home and not (new_home and carry.is_same_folder(source, old.home, _target(fleet, move), new_home)):
        progress(f"note: stop its Hermes on {move.source}. Its old home, {old.home}, is yours to delete")
    return move


def _back_up(fleet: OpenFleet, host: Host, listener: Listener) -> None:
    """Or no backup of the new host would hold the agent until the next night."""
    result = run_windows(fleet, [host], windows.WindowKind.BACKUP, progress_to(listener))[host.name]
    if isinstance(result, FleetmemError):
        raise result
    if not result.ok:
        raise FleetmemError(f"{host.name} could not be backed up, so the old copy stays: {result.reason}")


def _pass_writes_on(fleet: OpenFleet, move: Move, listener: Listener) -> None:
    if move.stays_on_host and move.keeps_ids:
        return  # the node delivers them itself, once it knows the new name
    if count := carry.pass_writes_on(move, _source(fleet, move), _target(fleet, move)):
        progress_to(listener, move.agent.name)(f"passed on {counted(count, 'write')}")


def _source(fleet: OpenFleet, move: Move) -> NodeLink:
    return fleet.link(fleet.inventory.hosts[move.source])


def _target(fleet: OpenFleet, move: Move) -> NodeLink:
    return fleet.link(fleet.inventory.hosts[move.target])
