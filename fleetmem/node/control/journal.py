"""Answers the control requests that are about the journal."""

import time
from collections.abc import Iterable
from functools import partial

from fleetmem.errors import FleetmemError
from fleetmem.node.control.server import Handlers
from fleetmem.node.journal.entries import Entry
from fleetmem.node.journal.review import arrivals
from fleetmem.node.meter.readings import Readings
from fleetmem.node.parts import NodeParts
from fleetmem.protocol import requests
from fleetmem.protocol.spec import CANARY_USER


class JournalRequests:
    def __init__(self, parts: NodeParts, readings: Readings) -> None:
        self._parts = parts
        self._journal = parts.journal
        self._readings = readings
        self.handlers: Handlers = {
            requests.GetEvents: self._events,
            requests.GetUsage: self._usage,
            requests.ListWrites: self._list,
            requests.RetryWrite: self._retry,
            requests.DropWrite: self._drop,
            requests.AcknowledgeLosses: self._acknowledge,
            requests.GetArrivals: self._arrivals,
        }

    async def _events(self, request: requests.GetEvents) -> requests.Events:
        journal_id = self._journal.database.id
        events = self._journal.history.events(
            request.after if request.journal_id == journal_id else 0, request.limit + 1
        )
        return requests.Events(
            journal_id=journal_id, events=tuple(events[: request.limit]), more=len(events) > request.limit
        )

    async def _usage(self, request: requests.GetUsage) -> requests.UsageRows:
        self._readings.save()
        rows = await self._journal.database.in_thread(partial(self._journal.history.usage, request.since))
        return requests.UsageRows(rows=tuple(rows))

    async def _list(self, request: requests.ListWrites) -> requests.Writes:
        if request.id is not None:
            return self._summaries(self._journal.review.beginning_with(request.id))
        return await self._journal.database.in_thread(partial(self._page, request))

    def _page(self, request: requests.ListWrites) -> requests.Writes:
        entries = self._journal.review.entries(request.states, request.after, request.limit or -1)
        return self._summaries(entries, entries[-1].place if len(entries) == request.limit else None)

    async def _retry(self, request: requests.RetryWrite) -> requests.Writes:
        entry, spec = self._journal.review.require(request.id), self._parts.spec
        agent = next((agent for agent in spec.agents if agent.name == request.agent), None)
        if request.agent is not None and (agent is None or not entry.kind.adds):
            raise FleetmemError(f"--agent takes an agent of {spec.name}, and a write that adds memories.")
        if agent is None and entry.kind.adds and spec.agent_in(entry.user_id, entry.agent_id) is None:
            raise FleetmemError(f"no agent has the namespace of write {entry.id}. Name one with --agent.")
        self._journal.review.retry(entry, agent, as_new=request.as_new)
        self._parts.courier.wake()
        return self._summaries([self._journal.review.require(request.id)])

    async def _drop(self, request: requests.DropWrite) -> requests.Writes:
        self._journal.review.drop(self._journal.review.require(request.id))
        self._parts.courier.wake()
        return self._summaries([self._journal.review.require(request.id)])

    async def _arrivals(self, request: requests.GetArrivals) -> requests.Arrivals:
        database = self._journal.database
        return await database.in_thread(partial(arrivals, database, request, time.time()))

    async def _acknowledge(self, request: requests.AcknowledgeLosses) -> requests.Losses:
        self._journal.database.tend()
        records = self._journal.database.losses
        found = requests.Losses(
            losses=tuple(records.unacknowledged()), files=tuple(map(str, records.damaged_files()))
        )
        if not request.dry_run:
            records.acknowledge()
        return found

    def _summaries(self, entries: Iterable[Entry], next_page: int | None = None) -> requests.Writes:
        writes = (entry.summary(self._parts.spec) for entry in entries if entry.user_id != CANARY_USER)
        return requests.Writes(writes=tuple(writes), next=next_page)
