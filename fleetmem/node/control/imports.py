"""Answers the control requests that bring memories in, and read them out."""

import asyncio

from fleetmem.errors import FleetmemError
from fleetmem.node.bank.rows import collection_id, read_page
from fleetmem.node.control.server import Handlers
from fleetmem.node.parts import NodeParts
from fleetmem.protocol import imports


class ImportRequests:
    def __init__(self, parts: NodeParts) -> None:
        self._parts = parts
        self.handlers: Handlers = {
            imports.Import: self._import,
            imports.GetImports: self._fates,
            imports.ReadBank: self._read,
        }

    async def _import(self, request: imports.Import) -> imports.Accepted:
        journal = self._parts.journal
        await self._bank()
        journal.queue.require_room(len(request.model_dump_json()), share=0.5)  # the rest is for the agents
        accepted = journal.imports.accept(self._parts.spec.agent_named(request.agent), request.memories)
        self._parts.courier.wake()
        return imports.Accepted(memories=accepted)

    async def _fates(self, request: imports.GetImports) -> imports.ImportFates:
        agent, known = self._parts.spec.agent_named(request.agent), self._parts.journal.imports
        fates = known.fates(agent, request.keys, await self._bank()) if request.keys else {}
        waiting = await self._parts.journal.database.in_thread(lambda: known.waiting(agent))
        return imports.ImportFates(fates=fates, waiting=waiting)

    async def _bank(self) -> str:
        """Names the bank that takes imports."""
        supervisor = self._parts.supervisor
        files, collection = supervisor.bank.files, supervisor.applied.spec.sidecar.chroma_collection
        if (found := await asyncio.to_thread(collection_id, files, collection)) is None:
            return "not made yet"
        self._parts.journal.imports.note_bank(found[0], holds_imports=found[1])
        return found[0]

    async def _read(self, request: imports.ReadBank) -> imports.BankPage:
        agent, supervisor = self._parts.spec.agent_named(request.agent), self._parts.supervisor
        files, sidecar = supervisor.bank.files, supervisor.applied.spec.sidecar
        if (obstacle := supervisor.obstacle) and obstacle.check == "collection":
            raise FleetmemError(f"{obstacle.message}. See `fleetmem verify`.")
        rows, position = await asyncio.to_thread(read_page, files, sidecar, agent, request.after)
        return imports.BankPage(
            rows=tuple(rows),
            next=position,
            bank=str(files.record.stat().st_ino) if files.record.exists() else "",
            undelivered=sum(self._parts.journal.review.undelivered(agent)),
        )
