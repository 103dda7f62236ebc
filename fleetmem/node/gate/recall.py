"""Searches and other reads: passed to the runner, and held while one takes over from another.

A search that no runner answers in time is answered by words, from the catalog.
"""

import asyncio
import json
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from fleetmem.errors import FleetmemError
from fleetmem.node.bank.rows import owner_of
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.node.catalog.search import Scope
from fleetmem.node.gate.admission import Naming, RefusedError
from fleetmem.node.gate.by_words import USUAL_LIMIT, channels
from fleetmem.node.gate.pending import Waiting, pending_hits
from fleetmem.node.gate.replies import Hits, shaped_for
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.queue import Queue
from fleetmem.node.memories.edits import meant_by
from fleetmem.node.redaction.redactor import Redactor, ScannerError
from fleetmem.node.redaction.texts import body_without
from fleetmem.node.supervisor.runner_process import Response, RunnerError
from fleetmem.node.supervisor.supervisor import Supervisor
from fleetmem.protocol.report import SearchFacts

HOLD = 4.0  # the Hermes plugin gives up after 5 s
_READ_TIMEOUT = 120.0
_WRITES_SEARCHED = 50
_LATENCY_BOUNDS = (0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0)
logger = logging.getLogger(__name__)


class Recall:
    def __init__(self, supervisor: Supervisor, queue: Queue, catalog: Catalog, redactor: Redactor) -> None:
        self._redactor = redactor
        self._catalog = catalog
        self._supervisor = supervisor
        self._queue = queue
        self.facts = SearchFacts(within=dict.fromkeys(_LATENCY_BOUNDS, 0))
        self.by_agent: dict[str, tuple[int, float]] = {}  # how many searches, and their seconds

    async def read(self, method: str, path: str, body: bytes | None) -> Response:
        """Raises TimeoutError if no runner serves in time."""
        hold_until = asyncio.get_running_loop().time() + HOLD
        while True:
            async with asyncio.timeout_at(hold_until):
                runner = await self._supervisor.serving_runner()
            try:
                return await runner.request(method, path, body, _READ_TIMEOUT)
            except RunnerError:  # it is stopping, or dead; a read is safe to repeat on the next
                async with asyncio.timeout_at(hold_until):
                    await asyncio.sleep(0.02)

    async def search(self, request: Mapping[str, Any]) -> Response:
        agents = [
            a
            for a in self._supervisor.applied.spec.agents
            if a.user_id in request["user_ids"] and a.agent_id in request.get("agent_ids", [a.agent_id])
        ]
        response = await self._search(request, [agent.name for agent in agents])
        client = next((agent.client for agent in agents if agent.client), None)
        if client is None or response.status != 200:
            return response
        reply = json.loads(response.body)
        return Response(200, json.dumps(reply | {"memories": shaped_for(client, reply["memories"])}).encode())

    async def _search(self, request: Mapping[str, Any], agents: Sequence[str]) -> Response:
        started = time.monotonic()
        # Read first: a write that is stored during the search must show in one place or the other.
        pending = self._pending(request)
        try:
            async with asyncio.timeout(HOLD):
                if (
                    self._redactor.is_on
                ):  # the embedder gets the query, which is often the user's whole message
                    request = body_without(request, await self._redactor.secrets_in(request))
                response = await self.read("POST", "/api/v1/search", json.dumps(request).encode())
            trouble = f"the runner answered {response.status}" if response.status >= 500 else None
        except TimeoutError:
            trouble = f"no answer within {HOLD:.0f} s"
        except ScannerError as error:
            trouble = str(error)
        self._count(time.monotonic() - started, agents, degraded=trouble is not None)
        if trouble:
            reply = await self._by_words(request, pending, trouble)
        elif pending and response.status == 200:
            reply = json.loads(response.body)
            # First, because the Hermes plugin stops at the first entry that does not fit.
            reply["memories"]["normal"] = pending + reply["memories"].get("normal", [])
        else:
            return response
        return Response(200, json.dumps(reply).encode())

    async def with_owner(self, edit: NewWrite) -> NewWrite:
        """An edit names only an id. Unless the bank says whose that is, every agent has to wait for it."""
        bank, sidecar = self._supervisor.bank, self._supervisor.applied.spec.sidecar
        try:
            owner = await asyncio.to_thread(
                owner_of, bank.files, sidecar.chroma_collection, str(edit.memory_id)
            )
        except FleetmemError as error:
            logger.warning("an edit's owner could not be looked up: %s", error)
            return edit
        return replace(edit, owner=owner, unowned=owner is None)

    async def memories_named(self, named: Naming) -> list[CatalogEntry]:
        if memory_id := named.memory_id:
            found = await self._catalog.browse(lambda reader: reader.with_ids([memory_id]))
            return [e for e in found if e.user_id == named.user_id and e.agent_id in ("", named.agent_id)]
        hits = await self._catalog.search(
            named.words, Scope([named.user_id], [named.agent_id]), _WRITES_SEARCHED
        )
        return meant_by(named.words, (entry for entry, _ in hits))

    async def user_of(self, edit: NewWrite) -> object:
        """Whose memory an edit would change, or None if there is no such memory. The graph's are in no row."""
        if made := self._queue.memory_with_id(str(edit.memory_id)):
            return made.user_id
        if edit.owner:
            return edit.owner[0]
        found = await self.read("GET", f"/api/v1/memories/{quote(str(edit.memory_id), safe='')}", None)
        if found.status not in (200, 404):
            raise RefusedError("the sidecar cannot say whose memory this is; `fleetmem status` says why", 503)
        return json.loads(found.body).get("user_id", "") if found.status == 200 else None

    async def _by_words(self, request: Mapping[str, Any], pending: Hits, trouble: str) -> dict[str, Any]:
        scope = Scope(request["user_ids"], request.get("agent_ids", ()), request.get("session_ids", ()))
        try:
            found = await self._catalog.search(request["query"], scope, request.get("limit", USUAL_LIMIT))
        except FleetmemError as error:
            logger.error("a search by words failed: %s", error)
            found, trouble = [], f"{trouble}, and the catalog could not be searched"
        logger.warning("a search was degraded: %s", trouble)
        memories = channels(pending, found)
        return {"request_id": "", "memories": memories, "degraded": True, "degraded_reason": trouble}

    def _pending(self, request: Mapping[str, Any]) -> list[dict[str, Any]]:
        agents, sessions = request.get("agent_ids"), request.get("session_ids")
        try:
            waiting = [
                Waiting(row["id"], row["agent_id"], row["received_at"], row["said"])
                for user_id in dict.fromkeys(request["user_ids"][:20])
                for row in self._queue.waiting_words(user_id, _WRITES_SEARCHED)
                if (not agents or row["agent_id"] in agents)
                and (not sessions or row["session_id"] in sessions)
            ]
        except JournalError as error:
            logger.error("a search could not look at the queued writes: %s", error)
            return []
        return pending_hits(request["query"], waiting) if waiting else []

    def _count(self, seconds: float, agents: Sequence[str], *, degraded: bool) -> None:
        for agent in agents:
            count, total = self.by_agent.get(agent, (0, 0.0))
            self.by_agent[agent] = count + 1, total + seconds
        before = self.facts
        self.facts = SearchFacts(
            total=before.total + 1,
            degraded=before.degraded + degraded,
            seconds=before.seconds + seconds,
            within={bound: count + (seconds <= bound) for bound, count in before.within.items()},
            last_degraded_at=time.time() if degraded else before.last_degraded_at,
        )
