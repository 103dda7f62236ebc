"""List the journal's writes; retry or drop one; replay lost turns; acknowledge a lost journal."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import BadInputError, CouldNotTellError
from fleetmem.inventory.model import Host
from fleetmem.operations.fleet import FleetResult, OpenFleet
from fleetmem.protocol.memories import FindWrites, FoundWrites, ShowWrite, WriteStory
from fleetmem.protocol.requests import (
    AcknowledgeLosses,
    DropWrite,
    ListWrites,
    Losses,
    RetryWrite,
)
from fleetmem.protocol.writes import WriteState, WriteSummary

if TYPE_CHECKING:
    from fleetmem.hermes.spec import AppliedProfile
    from fleetmem.hermes.survey import Turn

UNFINISHED = (WriteState.QUEUED, WriteState.DELIVERING, WriteState.PARKED)
_PAGE = 2000


class WriteOnHost(NamedTuple):
    host: str
    write: WriteSummary


@dataclass(frozen=True)
class PlannedReplay:
    host: Host
    profile: "AppliedProfile"
    turns: list["Turn"]


def list_writes(
    fleet: OpenFleet, limit: Sequence[str], states: tuple[WriteState, ...]
) -> FleetResult[list[WriteOnHost]]:
    """The writes in those states, or with none in any state."""
    journals, errors = fleet.try_each(fleet.nodes(limit), lambda host: _all_writes(fleet.link(host), states))
    found = [WriteOnHost(host, write) for host, writes in journals.items() for write in writes]
    return FleetResult(found, errors)


def newest(fleet: OpenFleet, limit: Sequence[str], asked: FindWrites) -> FleetResult[dict[str, FoundWrites]]:
    """One page of each host."""
    hosts, agent = fleet.nodes(limit), asked.agent and fleet.inventory.agents.get(asked.agent)
    if agent is None and asked.agent:
        raise BadInputError(f'"{asked.agent}" is not an agent of the inventory.')
    hosts = [host for host in hosts if not agent or host.name == agent.host]
    return fleet.try_each(hosts, lambda host: fleet.link(host).call(asked))


def find(fleet: OpenFleet, limit: Sequence[str], write_id: str) -> WriteOnHost:
    """`write_id` may be any unique beginning of one."""
    request = ListWrites(id=write_id)
    replies, unasked = fleet.try_each(fleet.nodes(limit), lambda host: fleet.link(host).call(request))
    found = [WriteOnHost(host, write) for host, reply in replies.items() for write in reply.writes]
    whole = [each for each in found if each.write.id == write_id]  # a host that was cloned shares its ids
    if whole or len(found) == 1:
        return (whole or found)[0]
    if found:
        raise BadInputError(f"more than one write begins with {write_id}. Give more of its id.")
    if unasked:
        raise CouldNotTellError(
            f"write {write_id} was not found, but {', '.join(unasked)} could not be asked."
        )
    raise BadInputError(f"no journal has a write {write_id}. See `fleetmem writes list`.")


def show(fleet: OpenFleet, limit: Sequence[str], write_id: str) -> tuple[str, WriteStory]:
    host, write = find(fleet, limit, write_id)
    return host, _link(fleet, host).call(ShowWrite(id=write.id))


def retry(
    fleet: OpenFleet, found: WriteOnHost, *, agent: str | None = None, as_new: bool = False
) -> WriteOnHost:
    reply = _link(fleet, found.host).call(RetryWrite(id=found.write.id, agent=agent, as_new=as_new))
    return WriteOnHost(found.host, reply.writes[0])


def drop(fleet: OpenFleet, found: WriteOnHost) -> WriteOnHost:
    reply = _link(fleet, found.host).call(DropWrite(id=found.write.id))
    return WriteOnHost(found.host, reply.writes[0])


def plan_replay(fleet: OpenFleet, agent: str, since: float | None = None) -> PlannedReplay:
    """The turns that are in the agent's Hermes sessions, and never reached the journal."""
    from fleetmem.controller.profiles.lost_turns import lost_turns
    from fleetmem.controller.profiles.survey import applied_profile

    link, applied = applied_profile(fleet, agent)
    return PlannedReplay(link.host, applied, lost_turns(link, applied, since))


def replay(fleet: OpenFleet, planned: PlannedReplay) -> int:
    """Returns how many turns were sent."""
    from fleetmem.controller.profiles.lost_turns import resend

    return resend(fleet.link(planned.host), planned.profile, planned.turns)


def plan_acknowledge(fleet: OpenFleet, host_name: str) -> Losses:
    return _link(fleet, host_name).call(AcknowledgeLosses(dry_run=True))


def acknowledge(fleet: OpenFleet, host_name: str) -> Losses:
    """Deletes the damaged files."""
    return _link(fleet, host_name).call(AcknowledgeLosses())


def _link(fleet: OpenFleet, host_name: str) -> NodeLink:
    return fleet.link(fleet.node_named(host_name))


def _all_writes(link: NodeLink, states: tuple[WriteState, ...]) -> list[WriteSummary]:
    found: dict[str, WriteSummary] = {}  # by id: a write that is retried meanwhile comes again
    after: int | None = 0
    while after is not None:
        page = link.call(ListWrites(states=states, after=after, limit=_PAGE))
        found |= {write.id: write for write in page.writes}
        after = page.next
    return list(found.values())
