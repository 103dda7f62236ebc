"""Finds the edits that would put memories out of an agent's reach. Pure."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from fleetmem.controller.state.placements import Placement
from fleetmem.protocol.report import BankFacts
from fleetmem.protocol.spec import AgentSpec, HostSpec, Mode, namespace_name


@dataclass(frozen=True)
class HostEdit:
    wanted: Placement
    applied: HostSpec | None  # what the host itself says
    bank: BankFacts  # under the applied spec; at a first apply, under the wanted one
    writes_waiting: bool  # also True where that is not known
    remembered: Mapping[str, Placement]
    hosts_of_agents: Mapping[str, str]  # in the inventory
    start_empty: Collection[str]


def refusals(situation: HostEdit) -> list[str]:
    found = [*_other_store(situation), *_mixed_vectors(situation), *_from_elsewhere(situation)]
    if applied := situation.applied:
        return [*found, *_other_bank(situation, applied), *_other_agents(situation, applied)]
    return [*found, *_unread_collections(situation)]


def left_behind(applied: HostSpec, wanted: HostSpec) -> set[str]:
    """The collection and the namespaces that an accepted edit stops using. `verify` only warns of these."""

    def used(spec: HostSpec) -> set[str]:
        return {spec.sidecar.chroma_collection, *(namespace_name(*a.ids) for a in spec.agents)}

    return used(applied) - used(wanted)


def leaves_a_sound_bank(situation: HostEdit) -> bool:
    """Whether the edit moves on from a collection that still has its memories. `refusals` says if it may.

    One that is empty may have been lost, and naming another must not make the node forget that.
    """
    if situation.applied is None:
        return False
    old, new = ((s.data_dir, s.sidecar.chroma_collection) for s in (situation.applied, situation.wanted.spec))
    collection = situation.bank.collection(old[1])
    return old != new and collection is not None and collection.rows > 0


def _remembers(situation: HostEdit, spec: HostSpec, agent: AgentSpec) -> bool:
    collection = situation.bank.collection(spec.sidecar.chroma_collection)
    namespaces = collection.namespaces if collection else ()
    stored = any((n.user_id, n.agent_id) == agent.ids for n in namespaces)
    return stored or situation.writes_waiting or situation.bank.error is not None


def _override(*agents: str) -> str:
    return f"Or start with no memories: fleetmem apply --start-empty {','.join(agents)}"


def _pin(agent: AgentSpec) -> str:
    return f"`user_id: {agent.user_id}` and `agent_id: {agent.agent_id}`"


def _other_store(situation: HostEdit) -> Iterator[str]:
    """No flag overrides this: the graph and the journal would describe rows that the store lacks."""
    spec, applied = situation.wanted.spec, situation.applied
    if applied and applied.data_dir != spec.data_dir:
        return
    held = situation.bank.store or (applied.sidecar.vector_store.place if applied else None)
    if held not in (None, wanted := spec.sidecar.vector_store.place):
        kind, _, url = str(held).partition(" at ")
        yield (
            f"the bank is in {held}, not in {wanted}. Pin `store: {{kind: {kind}{url and f', url: {url}'}}}`"
            f"{', or' if applied else ' and apply. Then name the new store, and'} move the bank: "
            f"fleetmem repair store {spec.name}. To start afresh, name another `data_dir`."
        )


def _mixed_vectors(situation: HostEdit) -> Iterator[str]:
    """No flag overrides these: the new vectors would share a collection, or a graph, with the old ones."""
    spec, applied, bank = situation.wanted.spec, situation.applied, situation.bank
    if applied and applied.data_dir != spec.data_dir:
        return
    new = spec.sidecar.embedder
    collection = bank.collection(spec.sidecar.chroma_collection)
    old_model = bank.embedder_model or new.model
    mixes = old_model != new.model and collection is not None and collection.rows > 0
    old_dims = applied.sidecar.embedder.dims if applied else new.dims
    if mixes or (old_dims != new.dims and bank.has_graph and spec.sidecar.mode is Mode.ULTRA):
        yield (
            f"the bank was made for another embedder. Keep `embedder: {{model: {old_model}, dims: {old_dims}}}`, "
            f"or move the bank to the new one: fleetmem repair embeddings {spec.name}. "
            "To start afresh, name another `data_dir`."
        )


def _other_bank(situation: HostEdit, applied: HostSpec) -> Iterator[str]:
    spec = situation.wanted.spec
    old, new = applied.sidecar, spec.sidecar
    pins = [
        f"`{key}: {before}`"
        for key, before, after in (
            ("data_dir", applied.data_dir, spec.data_dir),
            ("collection", old.collection, new.collection),
            ("embedder.dims", old.embedder.dims, new.embedder.dims),
        )
        if before != after
    ]
    staying = [agent for agent in applied.agents if situation.hosts_of_agents.get(agent.name) == spec.name]
    losers = [
        a.name for a in staying if _remembers(situation, applied, a) and a.name not in situation.start_empty
    ]
    if pins and losers:
        move = (
            f" To move them: fleetmem repair embeddings {spec.name}."
            if old.chroma_collection != new.chroma_collection and applied.data_dir == spec.data_dir
            else ""
        )
        lost = f"{', '.join(losers)} would no longer find their memories."
        yield f"{lost} Pin {' and '.join(pins)}.{move} {_override(*losers)}"


def _other_agents(situation: HostEdit, applied: HostSpec) -> Iterator[str]:
    spec = situation.wanted.spec
    known = {agent.name for agent in applied.agents}
    newcomers = [
        agent.name
        for agent in spec.agents
        if agent.name not in known and not applied.agent_in(*agent.ids)
        if agent.name not in situation.start_empty
    ]
    for agent in applied.agents:
        now_on, heir = situation.hosts_of_agents.get(agent.name), spec.agent_in(*agent.ids)
        kept = heir is not None and (heir.name == agent.name or now_on is None)
        if kept or agent.name in situation.start_empty or not _remembers(situation, applied, agent):
            continue
        if now_on == spec.name:
            yield (
                f"{agent.name} would no longer find its memories. Pin {_pin(agent)}, or move them: "
                f"fleetmem repair namespace {spec.name}. {_override(agent.name)}"
            )
        elif now_on:
            yield (
                f"{agent.name}'s memories are on {spec.name}. Pin `host: {spec.name}`, or take them along: "
                f"fleetmem apply --move {agent.name}. {_override(agent.name)}"
            )
        elif newcomers:
            yield (
                f"{agent.name} has memories and is gone, while {' or '.join(newcomers)} is new. "
                f"If that is its new name, pin {_pin(agent)}, or run: "
                f"fleetmem apply --move {agent.name}={newcomers[0]}. {_override(*newcomers)}"
            )


def _from_elsewhere(situation: HostEdit) -> Iterator[str]:
    wanted = situation.wanted
    here = {agent.name for agent in situation.applied.agents} if situation.applied else set()
    arriving = {agent.name for agent in wanted.spec.agents} - here - set(situation.start_empty)
    for name, before in situation.remembered.items():
        movers = sorted(arriving & {agent.name for agent in before.spec.agents})
        same_bank = (before.ssh, before.spec.data_dir) == (wanted.ssh, wanted.spec.data_dir)
        if movers and not same_bank:
            where = f"`ssh: {before.ssh}`" if before.ssh else "no `ssh`"
            pins = f"{where}, `root: {before.root}` and `data_dir: {before.spec.data_dir}`"
            pins = pins if name == wanted.spec.name else f"`host: {name}`"
            lost = f" If that one is lost: fleetmem recover {name}."
            if name != wanted.spec.name:
                lost = f" Or take them along: fleetmem apply --move {','.join(movers)}."
            yield f"the memories of {', '.join(movers)} are in another bank. Pin {pins}.{lost} {_override(*movers)}"


def _unread_collections(situation: HostEdit) -> Iterator[str]:
    spec = situation.wanted.spec
    filled = [collection for collection in situation.bank.collections if collection.rows]
    losers = [agent.name for agent in spec.agents if agent.name not in situation.start_empty]
    if filled and losers and spec.sidecar.chroma_collection not in (collection.name for collection in filled):
        largest = max(filled, key=lambda collection: collection.rows)
        name, _, dims = largest.name.rpartition("_")
        yield (
            f"the bank keeps its memories in {largest.name}, not in {spec.sidecar.chroma_collection}. "
            f"Pin `collection: {name}` and `embedder.dims: {dims}`. {_override(*losers)}"
        )
