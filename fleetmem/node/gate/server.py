"""The gate's routes."""

import asyncio
import json
import logging
import socket
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from fleetmem.node.gate import admission
from fleetmem.node.gate.admission import LARGEST_REQUEST, RefusedError
from fleetmem.node.gate.intake import Intake
from fleetmem.node.gate.recall import HOLD, Recall
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.supervisor.runner_process import Response
from fleetmem.protocol.spec import CANARY_USER, HostSpec
from fleetmem.protocol.writes import WriteKind

CANARY_HEADER = "X-Fleetmem-Canary"
_WAIT_FOR_STORE = 110.0  # the Hermes plugin gives a write 120 s
_UNREADABLE = (HttpProcessingError, web.RequestPayloadError, ConnectionError)


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp logs a request that it cannot parse with a traceback, which quotes its headers or its text."""
    if record.exc_info and isinstance(error := record.exc_info[1], _UNREADABLE):
        record.msg, record.args = "a request could not be read (%s)", (type(error).__name__,)
        record.exc_info = None
    return True


logger = logging.getLogger(__name__)
logger.addFilter(_without_the_request)


class Gate:
    def __init__(
        self, spec: Callable[[], HostSpec], intake: Intake, recall: Recall, canary_token: str
    ) -> None:
        self._spec = spec
        self._intake = intake
        self._recall = recall
        self._canary_token = canary_token
        self._edits = asyncio.Lock()
        app = web.Application(client_max_size=LARGEST_REQUEST, middlewares=[_refusals])
        memory = "/api/v1/memories/{memory_id}"
        for method, path, handler in (
            ("POST", "/api/v1/{kind:add|add_extracted}", self._add),
            ("POST", "/api/v1/search", self._search),
            ("GET", "/{_:health|healthz}", self._health),
            ("POST", "/api/v1/delete_all", self._delete_all),
            ("PUT", memory, self._edit),
            ("DELETE", memory, self._edit),
            ("GET", memory, self._read),
            ("GET", "/info", self._read),
            ("GET", "/api/v1/{_:status|metrics}", self._read),
            ("POST", "/api/v1/{_:list|user_profile}", self._read),
        ):
            app.router.add_route(method, path + "{slash:/?}", handler)
        self._server = web.AppRunner(app, logger=logger, access_log=None, shutdown_timeout=HOLD + 1)

    async def start(self, listener: socket.socket) -> None:
        await self._server.setup()
        await web.SockSite(self._server, listener, backlog=1024).start()

    async def stop(self) -> None:
        for site in list(self._server.sites):
            await site.stop()
        await asyncio.sleep(0.25)  # a connection that was just accepted has yet to send its request
        await self._server.cleanup()

    async def _health(self, request: web.Request) -> web.Response:
        # Always 200: on anything else the Hermes plugin turns memory off, or kills the port's holder.
        return web.json_response({"status": "ok" if "healthz" in request.path else "alive"})

    async def _add(self, request: web.Request) -> web.Response:
        spec, kind = self._spec(), WriteKind(request.match_info["kind"])
        write = admission.admit_add(kind, await _body(request), spec, self._intake.now())
        agent = spec.agent_in(write.user_id, write.agent_id)
        return await self._write(request, write, _WAIT_FOR_STORE if agent and agent.wait_for_store else 0)

    async def _edit(self, request: web.Request) -> web.Response:
        updates = request.method == "PUT"
        body = await _body(request) if updates else dict(request.query)
        kind = WriteKind.UPDATE if updates else WriteKind.DELETE
        edit = admission.admit_edit(kind, request.match_info["memory_id"], body)
        async with self._edits:  # keeps them in the order in which they came
            edit = await self._recall.with_owner(edit)
        return await self._write(request, edit, HOLD)

    async def _delete_all(self, request: web.Request) -> web.Response:
        return await self._write(request, admission.admit_delete_all(await _body(request)), HOLD)

    async def _write(self, request: web.Request, write: NewWrite, usual_wait: float) -> web.Response:
        if write.user_id == CANARY_USER and request.headers.get(CANARY_HEADER) != self._canary_token:
            raise RefusedError(f"the user id {CANARY_USER} is reserved for `fleetmem verify --deep`", 403)
        key = admission.identifier(request.headers, "Idempotency-Key")
        asked = admission.wait_asked(request.headers.get("Prefer", ""))
        status, reply = await self._intake.take(
            replace(write, idempotency_key=key), usual_wait if asked is None else asked
        )
        return web.json_response(reply, status=status)

    async def _search(self, request: web.Request) -> web.Response:
        return _relay(await self._recall.search(admission.admit_search(await _body(request))))

    async def _read(self, request: web.Request) -> web.Response:
        admission.admit_metrics(request.query)
        body = admission.admit_listing(await _body(request)) if request.method == "POST" else None
        try:
            sent = None if body is None else json.dumps(body).encode()
            return _relay(await self._recall.read(request.method, request.rel_url.raw_path_qs, sent))
        except TimeoutError:
            raise RefusedError("the sidecar is not serving; `fleetmem status` says why", 503) from None


@web.middleware
async def _refusals(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        admission.refuse_web_pages(request.headers)
        if not request.raw_path.isascii():
            raise RefusedError("the address holds a character that is not ASCII. Percent-encode it")
        return await handler(request)
    except RefusedError as refusal:
        status, message = refusal.status, str(refusal)
    except web.HTTPRequestEntityTooLarge:
        status, message = 413, f"the request is larger than {LARGEST_REQUEST // 2**20} MiB"
    except (HttpProcessingError, web.RequestPayloadError):
        status, message = 400, "the body cannot be read. Check its Content-Encoding and its length"
    except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
        status, message = 404, "not_found"
    return web.json_response({"success": False, "error": message}, status=status)


async def _body(request: web.Request) -> dict[str, Any]:
    if (request.content_length or 0) > LARGEST_REQUEST:
        raise web.HTTPRequestEntityTooLarge(LARGEST_REQUEST, request.content_length or 0)
    return admission.parse_body(await request.read())


def _relay(response: Response) -> web.Response:
    return web.Response(
        status=response.status, body=response.body, content_type="application/json", charset="utf-8"
    )
