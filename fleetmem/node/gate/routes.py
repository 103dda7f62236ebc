"""What each of the gate's routes does. Every one that can touch a memory first asks the request's `Reach`."""

import asyncio
import json
from dataclasses import dataclass, replace
from typing import Any

from aiohttp import web

from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.node.gate import admission
from fleetmem.node.gate.admission import LARGEST_REQUEST, RefusedError
from fleetmem.node.gate.intake import Intake
from fleetmem.node.gate.reach import Reach
from fleetmem.node.gate.recall import HOLD, Recall
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.memories import edits
from fleetmem.node.supervisor.runner_process import Response
from fleetmem.protocol.spec import CANARY_USER, HostSpec
from fleetmem.protocol.writes import WriteKind

CANARY_HEADER = "X-Fleetmem-Canary"
_WAIT_FOR_STORE = 110.0  # the Hermes plugin gives a write 120 s


@dataclass(frozen=True)
class Visit:
    """A request, with the spec that it was let in under and what it may touch."""

    request: web.Request
    spec: HostSpec
    reach: Reach

    @property
    def target(self) -> str:
        """Its path and query, without a token."""
        whole = self.request.rel_url.raw_path_qs
        return "/" + whole.split("/", 3)[3] if "token" in self.request.match_info else whole

    async def body(self) -> dict[str, Any]:
        if (self.request.content_length or 0) > LARGEST_REQUEST:
            raise web.HTTPRequestEntityTooLarge(LARGEST_REQUEST, self.request.content_length or 0)
        return admission.parse_body(await self.request.read())


class Routes:
    def __init__(self, intake: Intake, recall: Recall, canary_token: str) -> None:
        self._intake = intake
        self._recall = recall
        self._canary_token = canary_token
        self._edits = asyncio.Lock()
        memory = "/api/v1/memories/{memory_id}"
        self.table = (
            ("POST", "/api/v1/{kind:add|add_extracted}", self._add),
            ("POST", "/api/v1/search", self._search),
            ("POST", "/api/v1/delete_all", self._delete_all),
            ("POST", "/api/v1/{how:correct|forget}", self._correct_or_forget),
            ("PUT", memory, self._edit),
            ("DELETE", memory, self._edit),
            ("GET", memory, self._get),
            ("GET", "/info", self._about),
            ("GET", "/api/v1/{_:status|metrics}", self._about),
            ("POST", "/api/v1/{_:list|user_profile}", self._list),
        )

    def is_canary(self, request: web.Request) -> bool:
        return request.headers.get(CANARY_HEADER) == self._canary_token

    async def _add(self, visit: Visit) -> web.Response:
        kind = WriteKind(visit.request.match_info["kind"])
        write = admission.admit_add(kind, await visit.body(), visit.spec, self._intake.now())
        if not (write.undeclared and visit.reach.may_park(write.user_id)):
            visit.reach.require([write.user_id], [write.agent_id], [write.session_id or ""])
        agent = visit.spec.agent_in(write.user_id, write.agent_id)
        return await self._write(visit, write, _WAIT_FOR_STORE if agent and agent.wait_for_store else 0)

    async def _edit(self, visit: Visit) -> web.Response:
        request, updates = visit.request, visit.request.method == "PUT"
        body = await visit.body() if updates else dict(request.query)
        kind = WriteKind.UPDATE if updates else WriteKind.DELETE
        edit = admission.admit_edit(kind, request.match_info["memory_id"], body)
        async with self._edits:  # keeps them in the order in which they came
            edit = await self._recall.with_owner(edit)
            if visit.reach.is_limited:
                if (user_id := await self._recall.user_of(edit)) is None:
                    raise web.HTTPNotFound
                visit.reach.require([user_id])
        return await self._write(visit, edit, HOLD)

    async def _correct_or_forget(self, visit: Visit) -> web.Response:
        corrects = visit.request.match_info["how"] == "correct"
        named = admission.admit_naming(await visit.body(), corrects=corrects)
        visit.reach.require([named.user_id], [named.agent_id])
        try:
            found = await self._recall.memories_named(named)
            if not found:
                raise RefusedError("no memory of this agent has that id, or those words", 404)
            if len(found) > 1:
                ids = ", ".join(entry.memory_id for entry in found)
                raise RefusedError(
                    f"several memories have those words. Name one by its memory_id: {ids}", 409
                )
            now = self._intake.now()
            write = edits.correction(found[0], named.content, now) if corrects else edits.forgetting(found[0])
        except FleetmemError as error:
            raise RefusedError(str(error), 400 if isinstance(error, BadInputError) else 503) from None
        return await self._write(visit, write, HOLD)

    async def _delete_all(self, visit: Visit) -> web.Response:
        write = admission.admit_delete_all(await visit.body())
        visit.reach.require(
            [write.user_id], write.body.get("agent_ids", ()), write.body.get("session_ids", ())
        )
        return await self._write(visit, write, HOLD)

    async def _write(self, visit: Visit, write: NewWrite, usual_wait: float) -> web.Response:
        headers = visit.request.headers
        if write.user_id == CANARY_USER and not self.is_canary(visit.request):
            raise RefusedError(f"the user id {CANARY_USER} is reserved for `fleetmem verify --deep`", 403)
        key = admission.identifier(headers, "Idempotency-Key")
        asked = admission.wait_asked(headers.get("Prefer", ""))
        status, reply = await self._intake.take(
            replace(write, idempotency_key=key), usual_wait if asked is None else asked
        )
        return web.json_response(reply, status=status)

    async def _search(self, visit: Visit) -> web.Response:
        search = admission.admit_search(await visit.body())
        visit.reach.require(search["user_ids"], search.get("agent_ids", ()), search.get("session_ids", ()))
        return _relay(await self._recall.search(search))

    async def _list(self, visit: Visit) -> web.Response:
        admission.admit_metrics(visit.request.query)
        body = admission.admit_listing(await visit.body())
        visit.reach.require([body.get("user_id")], [body["agent_id"]] if body.get("agent_id") else ())
        return _relay(await self._recall.read("POST", visit.target, json.dumps(body).encode()))

    async def _get(self, visit: Visit) -> web.Response:
        found = await self._read(visit)
        if visit.reach.is_limited and found.status != 404:
            if found.status != 200:  # an error may say where else the id is
                raise RefusedError("the sidecar could not read this memory", found.status)
            visit.reach.require([json.loads(found.body).get("user_id")])
        return _relay(found)

    async def _about(self, visit: Visit) -> web.Response:
        return _relay(await self._read(visit))

    async def _read(self, visit: Visit) -> Response:
        admission.admit_metrics(visit.request.query)
        return await self._recall.read("GET", visit.target, None)


def _relay(response: Response) -> web.Response:
    return web.Response(
        status=response.status, body=response.body, content_type="application/json", charset="utf-8"
    )
