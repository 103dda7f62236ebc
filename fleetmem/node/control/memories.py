"""Answers the control requests by which the owner sees and traces memories."""

import json
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from fleetmem.errors import FleetmemError
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.node.catalog.reader import CatalogReader
from fleetmem.node.catalog.search import Scope
from fleetmem.node.control.server import Handlers
from fleetmem.node.gate.by_words import USUAL_LIMIT
from fleetmem.node.gate.recall import Recall
from fleetmem.node.journal.replay import RECORDS_KEPT
from fleetmem.node.memories.owners import Owners, kind_of
from fleetmem.node.memories.trails import MOST_CHANGES, changes_in, trail_of
from fleetmem.node.parts import NodeParts
from fleetmem.node.supervisor.runner_process import RunnerError
from fleetmem.protocol import memories
from fleetmem.protocol.memories import Hit, Kind, Source, Trail
from fleetmem.protocol.spec import Ids

T = TypeVar("T")

_NEAR_MISSES = 5
_WIDE = {"limit": 4 * USUAL_LIMIT, "min_score": 0, "schema_min_score": 0, "profile_min_score": 0}


class MemoryRequests:
    def __init__(self, parts: NodeParts, catalog: Catalog, recall: Recall) -> None:
        self._parts = parts
        self._provenance = parts.journal.provenance
        self._catalog = catalog
        self._recall = recall
        self.handlers: Handlers = {
            memories.ListMemories: self._list,
            memories.CountMemories: self._count,
            memories.SearchMemories: self._search,
            memories.ShowMemory: self._show,
            memories.GetChanges: self._changes,
        }

    async def browse(self, look: Callable[[CatalogReader, Owners], T]) -> T:
        spec = self._parts.spec
        return await self._catalog.browse(lambda reader: look(reader, Owners(spec, reader.namespaces())))

    async def _list(self, request: memories.ListMemories) -> memories.Listing:
        def wanted(entry: CatalogEntry) -> bool:
            return (entry.current or request.replaced_too) and kind_of(entry) in (request.kinds or Kind)

        def look(reader: CatalogReader, owners: Owners) -> memories.Listing:
            picked, limit = owners.picked_by(request.agents), request.limit
            found = reader.newest(picked, wanted, request.since, request.before, limit + 1)
            return memories.Listing(
                matched=owners.matching(request.agents),
                memories=owners.memories(entry for _, entry in found[:limit]),
                next=found[limit - 1][0] if len(found) > limit else None,
            )

        return await self.browse(look)

    async def _count(self, request: memories.CountMemories) -> memories.Holdings:
        def look(reader: CatalogReader, owners: Owners) -> memories.Holdings:
            picked = owners.picked_by(request.agents)
            holdings = (
                memories.Holding(agent=name, memories=reader.count(ids)) for ids, name in picked.items()
            )
            return memories.Holdings(matched=owners.matching(request.agents), holdings=tuple(holdings))

        return await self.browse(look)

    async def _search(self, request: memories.SearchMemories) -> memories.Hits:
        owners = await self.browse(lambda _, owners: owners)
        search = self._by_words if request.by_words else self._as_an_agent
        found = [await search(request.query, ids, owners) for ids in owners.picked_by(request.agents)]
        return memories.Hits(
            matched=owners.matching(request.agents),
            recalled=tuple(hit for each in found for hit in each.recalled),
            near_misses=tuple(hit for each in found for hit in each.near_misses),
            pending=tuple(words for each in found for words in each.pending),
            degraded=next((each.degraded for each in found if each.degraded), None),
        )

    async def _by_words(self, query: str, ids: Ids, owners: Owners) -> memories.Hits:
        found = await self._catalog.search(query, Scope(ids[:1], ids[1:]), 2 * USUAL_LIMIT)
        return memories.Hits(recalled=tuple(Hit(memory=owners.memory(e), score=score) for e, score in found))

    async def _as_an_agent(self, query: str, ids: Ids, owners: Owners) -> memories.Hits:
        asked = {"query": query, "user_ids": [ids[0]], "agent_ids": [ids[1]]}
        reply = await self._ask(asked | {"limit": USUAL_LIMIT})
        scores = _scores(reply)
        wide = {} if reply.get("degraded") else _scores(await self._ask(asked | _WIDE))
        entries = await self._catalog.browse(lambda reader: reader.with_ids([*scores, *wide]))
        known = {entry.memory_id: owners.memory(entry) for entry in entries}
        missed = sorted(
            (i for i in wide if i not in scores and i in known), key=wide.__getitem__, reverse=True
        )
        return memories.Hits(
            recalled=tuple(
                Hit(memory=known.get(i) or _uncatalogued(reply, i, owners.name_of(*ids)), score=score)
                for i, score in scores.items()
            ),
            near_misses=tuple(Hit(memory=known[i], score=wide[i]) for i in missed[:_NEAR_MISSES]),
            pending=tuple(hit["content"] for hit in _hits(reply) if hit.get("pending")),
            degraded=reply.get("degraded_reason"),
        )

    async def _ask(self, search: Mapping[str, Any]) -> dict[str, Any]:
        response = await self._recall.search(search)
        if response.status != 200:
            raise FleetmemError(f"the search was answered with HTTP {response.status}. Try --words.")
        return dict(json.loads(response.body))

    async def _show(self, request: memories.ShowMemory) -> memories.Trails:
        def look(reader: CatalogReader, owners: Owners) -> list[tuple[CatalogEntry, Trail]]:
            return [
                (entry, trail_of(entry, reader, owners)) for entry in reader.beginning_with(request.id, 3)
            ]

        return memories.Trails(
            trails=tuple([await self._with_sources(*each) for each in await self.browse(look)])
        )

    async def _with_sources(self, entry: CatalogEntry, trail: Trail) -> Trail:
        if trail.memory.kind is Kind.SCHEMA:
            return trail
        sources, unknown = self._provenance.sources(entry.memory_id, entry.content), list(trail.unknown)
        if not sources:
            unknown.append(
                "Its write is not in the journal: it is older than that, or came from another bank."
            )
            sources = [
                Source(write=None, session=entry.session_id or None, at=entry.memory_at or None, said=None)
            ]
        if sources[0].said is None:
            try:
                sources[0] = sources[0].model_copy(update={"said": await self._conversation(entry)})
            except RunnerError as error:
                unknown.append(f"The bank could not be asked what was said: {error}.")
            else:
                unknown += [] if sources[0].said else ["What was said is no longer kept."]
        return trail.model_copy(update={"sources": tuple(sources), "unknown": tuple(unknown)})

    async def _conversation(self, entry: CatalogEntry) -> str | None:
        if kind_of(entry) is Kind.RAW:
            return entry.content
        if (runner := self._parts.supervisor.runner) is None:
            raise RunnerError("no runner serves")
        reply = await runner.call("POST", "catalog/conversation", {"id": entry.memory_id}, timeout=15)
        said: str | None = reply["said"]
        return said

    async def _changes(self, request: memories.GetChanges) -> memories.Changes:
        owners, since = await self.browse(lambda _, owners: owners), request.since
        picked = owners.picked_by(request.agents)
        edits = {user_id: self._provenance.edits_since(user_id, since) for user_id, _ in picked}
        changes = await self._catalog.browse(lambda reader: changes_in(picked, since, edits, reader, owners))
        redactions = [
            memories.Redaction(at=row["received_at"], agent=name, write=row["id"], secrets=row["secrets"])
            for user_id in edits
            for row in self._provenance.redactions_since(user_id, since)
            if (name := picked.get((user_id, row["agent_id"])))
        ]
        unknown = [
            f"Only the newest {MOST_CHANGES} memories of {agent} are shown."
            for agent, count in Counter(change.agent for change in changes).items()
            if count >= MOST_CHANGES
        ]
        if picked and since < time.time() - RECORDS_KEPT:
            unknown.append("Edits and redactions of more than 30 days ago may be missing.")
        return memories.Changes(
            matched=owners.matching(request.agents),
            changes=tuple(changes),
            redactions=tuple(redactions),
            unknown=tuple(unknown),
        )


def _hits(reply: Mapping[str, Any]) -> Iterable[dict[str, Any]]:
    return (
        hit
        for channel in ("normal", "proactive", "schema", "profile")
        for hit in reply["memories"].get(channel, ())
    )


def _scores(reply: Mapping[str, Any]) -> dict[str, float]:
    return {hit["memory_id"]: hit.get("score") or 0.0 for hit in _hits(reply) if not hit.get("pending")}


def _uncatalogued(reply: Mapping[str, Any], memory_id: str, agent: str) -> memories.Memory:
    """A hit that Hy-Memory has put together for this search, or that is being stored at this moment."""
    hit = next(hit for hit in _hits(reply) if hit["memory_id"] == memory_id)
    return memories.Memory(
        id=memory_id,
        agent=agent,
        kind=Kind.FACT,
        current=True,
        content=hit["content"],
        created_at=hit.get("memory_at"),
    )
