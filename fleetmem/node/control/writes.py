"""Answers the control requests by which the owner finds a write, and sees what became of it."""

from functools import partial

from fleetmem.errors import FleetmemError
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.catalog.search import Scope
from fleetmem.node.control.server import Handlers
from fleetmem.node.memories.owners import Owners
from fleetmem.node.parts import NodeParts
from fleetmem.protocol import memories
from fleetmem.wording import counted

_EXCERPT = 200
_MOST_HITS = 500


class WriteRequests:
    def __init__(self, parts: NodeParts, catalog: Catalog) -> None:
        self._parts = parts
        self._provenance = parts.journal.provenance
        self._catalog = catalog
        self.handlers: Handlers = {memories.FindWrites: self._find, memories.ShowWrite: self._show}

    async def _find(self, request: memories.FindWrites) -> memories.FoundWrites:
        spec, journal = self._parts.spec, self._parts.journal
        agents = [agent for agent in spec.agents if request.agent in (None, agent.name)]
        if request.agent and not agents:
            raise FleetmemError(f"its node has no agent {request.agent}. See `fleetmem plan`.")
        scope = Scope([agent.user_id for agent in agents], ())
        hits = await self._catalog.search(request.text, scope, _MOST_HITS) if request.text and agents else []
        with_words = [e.memory_id for e, _ in hits if request.text.casefold() in e.content.casefold()]
        newest = partial(journal.review.newest, request, agents[0] if request.agent else None, with_words)
        found = await journal.database.in_thread(newest)
        made = {entry.id: self._provenance.made_by(entry.id)[:3] for entry, said in found if not said}
        became = await self._catalog.browse(
            lambda reader: {
                write: " ".join(e.content for e in reader.with_ids(ids)) for write, ids in made.items()
            }
        )
        writes = (
            memories.FoundWrite(write=entry.summary(spec), excerpt=(said or became[entry.id])[:_EXCERPT])
            for entry, said in found
        )
        return memories.FoundWrites(
            writes=tuple(writes), next=found[-1][0].place if len(found) == request.limit else None
        )

    async def _show(self, request: memories.ShowWrite) -> memories.WriteStory:
        entry = self._parts.journal.review.require(request.id)
        told, made = self._provenance.told(entry.id), self._provenance.made_by(entry.id)
        attempts, unknown = self._provenance.attempts(entry.id), []
        found = await self._catalog.browse(
            lambda reader: Owners(self._parts.spec, reader.namespaces()).memories(reader.with_ids(made))
        )
        if told.said is None:
            unknown.append("What was said is no longer kept.")
        if entry.attempts > len(attempts):
            unknown.append("Some of its attempts were not recorded.")
        if gone := len(made) - len(found):
            unknown.append(f"The bank no longer has {counted(gone, 'memory', 'memories')} that it made.")
        return memories.WriteStory(
            write=entry.summary(self._parts.spec),
            session=told.session,
            said=told.said,
            attempts=tuple(attempts),
            memories=found,
            redacted=self._provenance.secrets_taken_from(entry.id),
            unknown=tuple(unknown),
        )
