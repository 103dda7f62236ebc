"""Names the agent whose memory each is, also one that has been removed from the inventory. Pure."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.protocol.memories import Kind, Memory
from fleetmem.protocol.spec import CANARY_USER, HostSpec, Ids, namespace_name

_KINDS = {
    "l0_basic_info": Kind.BASIC_INFO,
    "l1_raw": Kind.RAW,
    "l6_schema": Kind.SCHEMA,
    "l7_intention": Kind.INTENTION,
}


def kind_of(entry: CatalogEntry) -> Kind:
    return _KINDS.get(entry.layer, Kind.FACT)


class Owners:
    """A namespace that no agent has goes by its agent id, or by both its ids where that would be ambiguous."""

    def __init__(self, spec: HostSpec, in_bank: Iterable[Ids]) -> None:
        self._names = {agent.ids: agent.name for agent in spec.agents}
        strays = [ids for ids in in_bank if ids not in self._names and ids[0] != CANARY_USER]
        taken = [*self._names.values(), *(agent_id for _, agent_id in strays)]
        self._names |= {ids: ids[1] if taken.count(ids[1]) == 1 else namespace_name(*ids) for ids in strays}

    def picked_by(self, patterns: Sequence[str]) -> dict[Ids, str]:
        return {
            ids: name
            for ids, name in self._names.items()
            if any(fnmatchcase(name, each) or namespace_name(*ids) == each for each in patterns)
        }

    def matching(self, patterns: Sequence[str]) -> tuple[str, ...]:
        return tuple(pattern for pattern in patterns if self.picked_by([pattern]))

    def has_user_alone(self, ids: Ids) -> bool:
        return all(other == ids or other[0] != ids[0] for other in self._names)

    def name_of(self, user_id: str, agent_id: str | None) -> str:
        """What has no agent id belongs to all of its user's agents."""
        names = [name for ids, name in self._names.items() if ids == (user_id, agent_id or ids[1])]
        return ",".join(names) or namespace_name(user_id, agent_id or "")

    def memory(self, entry: CatalogEntry) -> Memory:
        return Memory(
            id=entry.memory_id,
            agent=self.name_of(entry.user_id, entry.agent_id),
            kind=kind_of(entry),
            current=entry.current,
            content=entry.content,
            created_at=entry.memory_at or None,
            reason=entry.reason or None,
        )

    def memories(self, entries: Iterable[CatalogEntry]) -> tuple[Memory, ...]:
        return tuple(map(self.memory, entries))
