"""See, trace, add, correct and forget the agents' memories."""

import time
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.inventory.model import Host
from fleetmem.inventory.problems import suggestion
from fleetmem.operations.fleet import FleetResult, OpenFleet
from fleetmem.protocol import memories
from fleetmem.protocol.memories import LONGEST_MEMORY, Answer, Edited, Kind, Trail

AnswerT = TypeVar("AnswerT", bound=Answer)
Edits = FleetResult[list[tuple[str, Edited]]]  # each with its host

_PAGE = 1000
_DAY = 86400.0
HAS_SENTENCE = (Kind.FACT, Kind.INTENTION, Kind.RAW)


class TrailOnHost(NamedTuple):
    host: str
    trail: Trail


def list_memories(
    fleet: OpenFleet,
    limit: Sequence[str],
    agents: str,
    *,
    count: int | None,
    kinds: Sequence[Kind] = (),
    since: float = 0.0,
    replaced_too: bool = False,
    start: tuple[int, int] | None = None,
) -> FleetResult[dict[str, memories.Listing]]:
    """The newest `count` of each host, or all. A listing's `next` is set if it has more, and is their `start`."""

    def pages(host: Host, names: tuple[str, ...]) -> memories.Listing:
        found, before = list[memories.Memory](), start
        while True:
            size = min(_PAGE, count - len(found)) if count else _PAGE
            request = memories.ListMemories(
                agents=names,
                kinds=tuple(kinds),
                since=since,
                replaced_too=replaced_too,
                before=before,
                limit=size,
            )
            page = fleet.link(host).call(request)
            found += page.memories
            if (before := page.next) is None or len(found) == count:
                return page.model_copy(update={"memories": tuple(found)})

    return _ask(fleet, limit, agents, pages)


def search(
    fleet: OpenFleet, limit: Sequence[str], agents: str, query: str, *, by_words: bool = False
) -> FleetResult[dict[str, memories.Hits]]:
    query = _checked(query, "QUERY")

    def ask(host: Host, names: tuple[str, ...]) -> memories.Hits:
        return fleet.link(host).call(memories.SearchMemories(agents=names, query=query, by_words=by_words))

    return _ask(fleet, limit, agents, ask)


def changes(
    fleet: OpenFleet, limit: Sequence[str], agents: str = "*", since: float | None = None
) -> FleetResult[dict[str, memories.Changes]]:
    start = time.time() - _DAY if since is None else since
    return _ask(
        fleet,
        limit,
        agents,
        lambda host, names: fleet.link(host).call(memories.GetChanges(agents=names, since=start)),
    )


def show(fleet: OpenFleet, limit: Sequence[str], memory_id: str) -> TrailOnHost:
    """`memory_id` may be any unique beginning of one."""
    request = memories.ShowMemory(id=_checked(memory_id, "ID").lower())
    replies, unasked = fleet.try_each(fleet.nodes(limit), lambda host: fleet.link(host).call(request))
    found = [TrailOnHost(host, trail) for host, reply in replies.items() for trail in reply.trails]
    if len(found) > 1:
        some = ", ".join(f"{each.trail.memory.id} on {each.host}" for each in found[:3])
        raise BadInputError(
            f"more than one memory begins with {memory_id}: {some}. Give more of it, or add --limit."
        )
    if found:
        return found[0]
    if unasked:
        raise CouldNotTellError(f"no memory {memory_id} was found. {_unasked(unasked)}")
    raise BadInputError(f"no memory has an id that begins with {memory_id}. See `fleetmem memory list`.")


def plan_add(fleet: OpenFleet, agents: str, text: str) -> list[tuple[str, str]]:
    """Each agent that would get it, after its host."""
    _checked(text, "TEXT")
    known = {a.name: host.name for host in fleet.nodes() if host.spec for a in host.spec.agents}
    terms = _terms(agents)
    for term in terms:
        if not any(fnmatchcase(name, term) for name in known):
            raise BadInputError(f'"{term}" matches no agent that has a sidecar. {suggestion(term, known)}')
    return [(host, name) for name, host in known.items() if any(fnmatchcase(name, term) for term in terms)]


def add(fleet: OpenFleet, planned: Sequence[tuple[str, str]], text: str) -> Edits:
    return _edit(fleet, [(host, memories.AddMemory(agent=name, text=text.strip())) for host, name in planned])


def plan_correct(fleet: OpenFleet, limit: Sequence[str], memory_id: str, text: str) -> TrailOnHost:
    _checked(text, "TEXT")
    found = show(fleet, limit, memory_id)
    memory = found.trail.memory
    if memory.kind not in HAS_SENTENCE:
        raise BadInputError(
            f"{memory.id} is of the kind {memory.kind}, which cannot be corrected. "
            f"Forget it, and then add what is true: fleetmem memory forget {memory.id}"
        )
    if not memory.current:
        successors = " or ".join(newer.id for newer in found.trail.replaced_by) or "the current one"
        raise BadInputError(f"{memory.id} has been replaced already. Correct {successors} instead.")
    return found


def correct(fleet: OpenFleet, found: TrailOnHost, text: str) -> Edits:
    return _edit(fleet, [(found.host, memories.CorrectMemory(id=found.trail.memory.id, text=text.strip()))])


def plan_forget(fleet: OpenFleet, limit: Sequence[str], memory_ids: Sequence[str]) -> list[TrailOnHost]:
    """One that goes with another of them is left out."""
    found = {(each.host, each.trail.memory.id): each for each in (show(fleet, limit, i) for i in memory_ids)}
    falling = {(each.host, memory.id) for each in found.values() for memory in each.trail.falls_with}
    # Schemas go first, or forgetting the last of their facts would take them from under their own turn.
    planned = (each for key, each in found.items() if key not in falling)
    return sorted(planned, key=lambda each: each.trail.memory.kind is not Kind.SCHEMA)


def forget(fleet: OpenFleet, planned: Sequence[TrailOnHost]) -> Edits:
    return _edit(fleet, [(each.host, memories.ForgetMemory(id=each.trail.memory.id)) for each in planned])


def plan_forget_agent(
    fleet: OpenFleet, limit: Sequence[str], agent: str
) -> list[tuple[str, memories.Holding]]:
    """On every host, since an agent that was once started empty elsewhere has left memories behind."""
    request = memories.CountMemories(agents=(agent,))
    replies, unasked = fleet.try_each(fleet.nodes(limit), lambda host: fleet.link(host).call(request))
    if unasked:
        raise CouldNotTellError(f"nothing was forgotten. {_unasked(unasked)} To leave it out, add --limit.")
    found = [(host, held) for host, reply in replies.items() for held in reply.holdings]
    if not found or any(mark in agent for mark in "*?["):
        raise BadInputError(
            f'"{agent}" is not one agent of any host. {suggestion(agent, fleet.inventory.agents)}'
        )
    return found


def forget_agent(fleet: OpenFleet, planned: Sequence[tuple[str, memories.Holding]]) -> Edits:
    return _edit(fleet, [(host, memories.ForgetAgent(agent=held.agent)) for host, held in planned])


def _edit(fleet: OpenFleet, requests: Sequence[tuple[str, memories.Edit]]) -> Edits:
    done: list[tuple[str, Edited]] = []

    def send(host: Host) -> None:
        for request in (request for name, request in requests if name == host.name):
            done.append((host.name, fleet.link(host).call(request)))

    errors = fleet.try_each([host for host in fleet.nodes() if host.name in dict(requests)], send).errors
    return FleetResult(sorted(done, key=lambda each: each[0]), errors)


def _ask(
    fleet: OpenFleet, limit: Sequence[str], agents: str, ask: Callable[[Host, tuple[str, ...]], AnswerT]
) -> FleetResult[dict[str, AnswerT]]:
    """Only the nodes know the agents that were removed, so any name but the inventory's is put to them all."""
    terms, known, hosts = _terms(agents), fleet.inventory.agents, fleet.nodes(limit)
    if not limit and all(term in known for term in terms):
        hosts = [host for host in hosts if host.name in {known[term].host for term in terms}]
    result = fleet.try_each(hosts, lambda host: ask(host, terms))
    matched = {"*", *(term for reply in result.found.values() for term in reply.matched)}
    for term in (term for term in terms if term not in matched and not result.errors):
        if term in known:
            raise BadInputError(f"no sidecar that was asked has {term}. See `fleetmem plan`.")
        raise BadInputError(f'"{term}" matches no agent. {suggestion(term, known)}')
    return result


def _terms(agents: str) -> tuple[str, ...]:
    # An empty argument must not come to mean every agent.
    return tuple(term.strip() for term in agents.split(",") if term.strip()) or ("",)


def _checked(text: str, name: str) -> str:
    if not 0 < len(text.strip()) <= LONGEST_MEMORY:
        raise BadInputError(f"{name} must have from 1 to {LONGEST_MEMORY} characters.")
    if text.encode(errors="replace").decode() != text:
        raise BadInputError(f"{name} is not UTF-8.")
    return text.strip()


def _unasked(errors: Mapping[str, FleetmemError]) -> str:
    return " ".join(f"{host} could not be asked: {str(error).rstrip('.')}." for host, error in errors.items())
