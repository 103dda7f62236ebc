"""Memories that no agent finds, and the command that gives them to one."""

import shlex
from collections.abc import Collection

from fleetmem.protocol.repairs import Ids
from fleetmem.protocol.report import BankFacts
from fleetmem.protocol.spec import CANARY_USER, HostSpec, Mode, namespace_name


def memory_counts(bank: BankFacts, spec: HostSpec) -> dict[Ids, int]:
    collection, lite = bank.collection(spec.sidecar.chroma_collection), spec.sidecar.mode is Mode.LITE
    return {
        (n.user_id, n.agent_id): n.memories + lite * n.raw
        for n in (collection.namespaces if collection else ())
    }


def strays_among(counts: dict[Ids, int], wanted: HostSpec) -> dict[Ids, int]:
    """Hy-Memory 2.x keeps a user's basic information under no agent; it goes where the user's memories go."""
    found = {ids: n for ids, n in counts.items() if n and ids[0] != CANARY_USER and not wanted.agent_in(*ids)}
    users = {agent.user_id for agent in wanted.agents} | {user for user, agent in found if agent}
    return {ids: n for ids, n in found.items() if ids[1] or ids[0] not in users}


def changed_ids(applied: HostSpec, wanted: HostSpec) -> dict[str, tuple[Ids, Ids]]:
    """The agents to which the inventory gives other ids than the host has."""
    before = {agent.name: (agent.user_id, agent.agent_id) for agent in applied.agents}
    after = {agent.name: (agent.user_id, agent.agent_id) for agent in wanted.agents}
    return {name: (before[name], ids) for name, ids in after.items() if before.get(name, ids) != ids}


def move_commands(strays: Collection[Ids], applied: HostSpec, wanted: HostSpec) -> str:
    """Where the ids do not say whose the memories are, one command for each agent that could be meant."""
    followed = {old for old, _ in changed_ids(applied, wanted).values()}
    heirs = {ids: _heirs(ids, wanted) for ids in strays if ids not in followed}
    if not all(heirs.values()):
        return f"Add an agent with those ids to the inventory, then: fleetmem apply --limit {wanted.name}"
    commands = []
    for choice in range(max(map(len, heirs.values()), default=1)):
        moves = (f"{namespace_name(*ids)}={names[choice % len(names)]}" for ids, names in heirs.items())
        flags = "".join(f" --move {shlex.quote(move)}" for move in moves)
        commands.append(f"fleetmem repair namespace {wanted.name}{flags}")
    return ", or ".join(commands)


def _heirs(ids: Ids, wanted: HostSpec) -> list[str]:
    by_user = [agent.name for agent in wanted.agents if agent.user_id == ids[0]]
    by_agent = [agent.name for agent in wanted.agents if agent.agent_id == ids[1]]
    return by_user or by_agent or [agent.name for agent in wanted.agents]
