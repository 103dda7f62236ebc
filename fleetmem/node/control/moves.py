"""Answers the control requests by which an agent leaves this host, or arrives on it."""

import time
from typing import Any

from fleetmem.errors import FleetmemError
from fleetmem.node.control.apply import release_declared
from fleetmem.node.control.memories import MemoryRequests
from fleetmem.node.control.server import Handlers
from fleetmem.node.journal.departures import taken_over
from fleetmem.node.journal.entries import OF_A_MOVE
from fleetmem.node.journal.provenance import MOVED_KEY
from fleetmem.node.memories.edits import emptying
from fleetmem.node.parts import NodeParts
from fleetmem.node.window.controller import DRAIN_TIMEOUT
from fleetmem.protocol import moves
from fleetmem.protocol.imports import Fate, Form, Imported
from fleetmem.protocol.requests import Done
from fleetmem.protocol.spec import AgentSpec
from fleetmem.protocol.writes import WriteState

_RUNNER_TIMEOUT = 240.0


class MoveRequests:
    def __init__(self, parts: NodeParts, browsing: MemoryRequests) -> None:
        self._parts = parts
        self._browse = browsing.browse
        self._journal = parts.journal
        self._departures = parts.journal.departures
        self.handlers: Handlers = {
            moves.GetDepartures: self._list,
            moves.Depart: self._depart,
            moves.Stay: self._stay,
            moves.ListBelongings: self._ids,
            moves.Pack: self._pack,
            moves.Unpack: self._unpack,
            moves.HandOver: self._hand_over,
            moves.TakeOver: self._take_over,
            moves.DeleteOldCopy: self._delete,
            moves.DiscardCopy: self._discard,
        }

    async def _list(self, _: moves.GetDepartures) -> moves.Departures:
        return moves.Departures(departures=tuple(self._departures.all()))

    async def _depart(self, request: moves.Depart) -> Done:
        self._departures.record(request.departure)
        agent = request.departure.agent
        if not await self._parts.courier.until(
            lambda: not self._departures.is_delivering(agent), DRAIN_TIMEOUT
        ):
            raise FleetmemError(
                f"a write of {agent.name} was still being delivered after {DRAIN_TIMEOUT:.0f} s"
            )
        return Done()

    async def _stay(self, request: moves.Stay) -> Done:
        self._departures.lift(request.departure.agent)
        release_declared(self._parts, self._parts.spec)
        self._parts.courier.wake()
        return Done()

    async def _ids(self, request: moves.ListBelongings) -> moves.Belongings:
        return moves.Belongings.model_validate(
            await self._ask("ids", request.agent.model_dump() | {"ownerless": request.ownerless})
        )

    async def _pack(self, request: moves.Pack) -> moves.Packed:
        things = (await self._ask("pack", {"ids": request.ids}))["things"]
        packed = (
            Imported(key=MOVED_KEY + key, content="", at=0, form=Form.MOVED, carried=things[key])
            for key in things
        )
        return moves.Packed(memories=tuple(packed))

    async def _unpack(self, request: moves.Unpack) -> Done:
        imports, courier, agent = self._journal.imports, self._parts.courier, request.agent
        self._departures.lift(agent)  # it may have lived here before
        self._journal.queue.require_room(len(request.model_dump_json()), share=0.5)
        imports.accept(agent, request.memories)
        courier.wake()
        await courier.until(
            lambda: not imports.waiting(agent) or self._is_held_up(agent.user_id), DRAIN_TIMEOUT
        )
        for fate in imports.fates(agent, [memory.key for memory in request.memories]).values():
            if fate.fate is not Fate.STORED:
                raise FleetmemError(
                    f"its write {fate.write_id} is {fate.fate}: {fate.reason or 'no runner took it'}"
                )
        return Done()

    def _is_held_up(self, lane: str) -> bool:
        """As by an embedder that has been down for a while, or by a spend limit."""
        head = next((entry for entry in self._journal.queue.heads() if entry.lane == lane), None)
        return (
            bool(head and head.reason and time.time() - head.received_at > 60)
            or self._parts.supervisor.blocked
        )

    async def _hand_over(self, request: moves.HandOver) -> moves.Parcels:
        self._departures.give_up(request.departure, request.taken)
        return moves.Parcels(parcels=tuple(self._departures.parcels(request.departure)))

    async def _take_over(self, request: moves.TakeOver) -> Done:
        agent = request.agent
        shares_user = any(
            a.user_id == agent.user_id and a.agent_id != agent.agent_id for a in self._parts.spec.agents
        )
        for parcel in request.parcels:
            self._journal.queue.accept(taken_over(parcel, agent, shares_user=shares_user), parcel.received_at)
        self._parts.courier.wake()
        return Done()

    async def _delete(self, request: moves.DeleteOldCopy) -> Done:
        departure, agent = self._departures.recorded(request.departure), request.departure.agent
        if not (departure and departure.arrived):
            raise FleetmemError(f"{agent.name} has not arrived anywhere, so its memories stay")
        return await self._empty(agent, whole_user=departure.whole_user)

    async def _discard(self, request: moves.DiscardCopy) -> Done:
        if self._parts.spec.agent_in(*request.agent.ids):
            raise FleetmemError(f"{request.agent.name} is in use there, so its memories stay")
        alone = await self._browse(lambda _, owners: owners.has_user_alone(request.agent.ids))
        return await self._empty(request.agent, whole_user=alone)

    async def _empty(self, agent: AgentSpec, *, whole_user: bool) -> Done:
        write = emptying(agent.ids, whole_user=whole_user, forget=False, session_id=OF_A_MOVE)
        entry = self._journal.queue.accept(write, time.time())
        await self._parts.courier.outcome(entry.id, DRAIN_TIMEOUT)
        ended = self._journal.review.find(entry.id)
        if not ended or ended.state is not WriteState.STORED:
            raise FleetmemError(f"the copy is not deleted yet. See: fleetmem writes show {entry.id}")
        return Done()

    async def _ask(self, route: str, body: dict[str, Any]) -> Any:
        supervisor = self._parts.supervisor
        await self._parts.courier.until(
            lambda: bool(supervisor.runner or supervisor.blocked), 50
        )  # a handover
        if (runner := supervisor.runner) is None:
            raise FleetmemError("no runner serves there. See `fleetmem verify`")
        return await runner.call("POST", f"move/{route}", body, timeout=_RUNNER_TIMEOUT)
