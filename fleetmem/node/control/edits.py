"""Answers the control requests by which the owner adds, corrects and forgets memories."""

from fleetmem.errors import FleetmemError
from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.node.control.memories import MemoryRequests
from fleetmem.node.control.server import Handlers
from fleetmem.node.gate.admission import RefusedError
from fleetmem.node.gate.intake import Intake
from fleetmem.node.journal.entries import OF_A_MOVE, NewWrite
from fleetmem.node.memories import edits
from fleetmem.node.parts import NodeParts
from fleetmem.protocol import memories

_WAIT = 90.0  # a conversation that is ahead of it may take 80 s


class EditRequests:
    def __init__(self, parts: NodeParts, intake: Intake, browsing: MemoryRequests) -> None:
        self._parts = parts
        self._intake = intake
        self._browse = browsing.browse
        self.handlers: Handlers = {
            memories.AddMemory: self._add,
            memories.CorrectMemory: self._correct,
            memories.ForgetMemory: self._forget,
            memories.ForgetAgent: self._forget_agent,
        }

    async def _add(self, request: memories.AddMemory) -> memories.Edited:
        spec = self._parts.spec
        write = edits.addition(
            spec.agent_named(request.agent), request.text, spec.sidecar.mode, self._intake.now()
        )
        return await self._deliver(write)

    async def _correct(self, request: memories.CorrectMemory) -> memories.Edited:
        return await self._deliver(
            edits.correction(await self._entry(request.id), request.text, self._intake.now())
        )

    async def _forget(self, request: memories.ForgetMemory) -> memories.Edited:
        return await self._deliver(edits.forgetting(await self._entry(request.id)))

    async def _forget_agent(self, request: memories.ForgetAgent) -> memories.Edited:
        owners = await self._browse(lambda _, owners: owners)
        named = [ids for ids, name in owners.picked_by(["*"]).items() if name == request.agent]
        if not named:
            raise FleetmemError(f"no agent there is called {request.agent}.")
        # Of an agent that has moved, this is the old copy, and the write must not follow the agent.
        moved = {d.agent.ids for d in self._parts.journal.departures.all() if d.arrived}
        alone, session_id = owners.has_user_alone(named[0]), OF_A_MOVE if named[0] in moved else None
        write = edits.emptying(named[0], whole_user=alone, forget=True, session_id=session_id)
        return (await self._deliver(write)).model_copy(update={"agent": request.agent})

    async def _entry(self, memory_id: str) -> CatalogEntry:
        for entry in await self._browse(lambda reader, _: reader.with_ids([memory_id])):
            return entry
        raise FleetmemError(f"the memory {memory_id} is no longer there.")

    async def _deliver(self, write: NewWrite) -> memories.Edited:
        journal = self._parts.journal
        user_id, agent_id = write.owner or (str(write.user_id), write.agent_id)
        agent = await self._browse(lambda _, owners: owners.name_of(user_id, agent_id))
        try:
            _, reply = await self._intake.take(write, _WAIT if self._parts.supervisor.runner else 5.0)
        except RefusedError as refusal:
            raise FleetmemError(str(refusal)) from None
        entry = journal.review.require(reply["request_id"])
        made = journal.provenance.made_by(entry.id)
        return memories.Edited(
            agent=agent,
            write=entry.id,
            state=entry.state,
            reason=entry.reason,
            made=await self._browse(lambda reader, owners: owners.memories(reader.with_ids(made))),
            forgotten=reply.get("forgotten", ()),
        )
