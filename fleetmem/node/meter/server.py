"""The meter's loopback port, which looks to the runner like a model gateway."""

import asyncio
import hmac
import secrets
import time
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import aiohttp
from aiohttp import web

from fleetmem.node.meter.answers import Failure, parse_reply, tokens_of
from fleetmem.node.meter.connection import ReadSecret
from fleetmem.node.meter.context import is_round
from fleetmem.node.meter.models import EMBED, Models, Observer
from fleetmem.node.meter.reuse import Reuse
from fleetmem.node.meter.trace import Purpose, Trace
from fleetmem.protocol.spec import SidecarSpec

_LARGEST_PROMPT = 64 * 2**20
_ABANDONED_CALL_TIMEOUT = 15.0


class _CountsOnly:
    """What is seen of models that the host does not use yet is no drift."""

    def __init__(self, books: Observer) -> None:
        self.counted = books.counted
        self.cap_hit = books.cap_hit

    def saw(self, stage: str, asked: str, named: str | None, width: int | None = None) -> None:
        pass


class Meter:
    def __init__(self, spec: SidecarSpec, secret: ReadSecret, observer: Observer) -> None:
        self.token = secrets.token_urlsafe(32)
        self.url = ""
        self._secret = secret
        self._observer = observer
        self._attempts: dict[str, tuple[Trace, Reuse | None]] = {}
        self._abandoned: dict[asyncio.Task[bytes | Failure], str] = {}  # write id by call
        self._session = aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar())
        self.models = Models(self._session, spec, secret, observer)
        app = web.Application(client_max_size=_LARGEST_PROMPT)
        app.router.add_post("/v1/{route:chat/completions|embeddings}", self._serve)
        # The handler of a call whose runner has died is cancelled.
        self._server = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=1)

    async def start(self) -> None:
        await self._server.setup()
        await web.TCPSite(self._server, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._server.addresses[0][1]}/v1"

    async def stop(self) -> None:
        await self._server.cleanup()
        for call in self._abandoned:
            call.cancel()
        await self._session.close()

    def configure(self, spec: SidecarSpec) -> None:
        if spec != self.models.spec:
            self.models = Models(self._session, spec, self._secret, self._observer)

    def beside(self, spec: SidecarSpec) -> "Meter":
        """Another meter, for other models, with the same keys and the same books."""
        return Meter(spec, self._secret, _CountsOnly(self._observer))

    @contextmanager
    def tracing(
        self, attempt_id: str, purpose: Purpose, agent: str | None, reuse: Reuse | None = None
    ) -> Iterator[Trace]:
        trace = Trace(purpose, agent)
        self._attempts[attempt_id] = trace, reuse
        try:
            yield trace
        finally:
            del self._attempts[attempt_id]

    async def _serve(self, request: web.Request) -> web.Response:
        presented = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(presented, f"Bearer {self.token}".encode()):
            return _error(401, "the meter serves only its runner")
        trace, reuse = self._attempts.get(request.headers.get("X-Fleetmem-Attempt", ""), (None, None))
        if trace and trace.failure and trace.purpose is not Purpose.DIGEST:
            return _error(400, "this attempt has already failed")  # it will be undone, so spend no more on it
        body = await request.json()
        embeds = request.match_info["route"] == "embeddings"
        stage = EMBED if embeds else request.headers.get("X-Fleetmem-Stage", "other")
        call = _answer(self.models, stage, body, trace, reuse)
        write_id = reuse and reuse.owner.write_id
        result = await (self._outliving_runner(call, write_id) if write_id else call)
        if isinstance(result, Failure):
            if trace:
                trace.fail(stage, result)
            return _error(400, result.reason)  # the one status that no client retries
        if trace:
            trace.stages.add(stage)
        return web.Response(body=result, content_type="application/json")

    async def _outliving_runner(
        self, call: Coroutine[None, None, bytes | Failure], write_id: str
    ) -> bytes | Failure:
        """The model goes on when a runner dies, and is paid. So its answer is awaited a while, to be kept."""
        task = asyncio.create_task(call)
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            self._abandoned[task] = write_id
            task.add_done_callback(self._abandoned.pop)
            asyncio.get_running_loop().call_later(_ABANDONED_CALL_TIMEOUT, task.cancel)
            raise

    async def finish_calls(self, write_id: str) -> None:
        """Wait for the calls that a dead runner made for this write."""
        if calls := [task for task, owner in self._abandoned.items() if owner == write_id]:
            await asyncio.wait(calls)


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"message": message, "type": "fleetmem_meter"}}, status=status)


async def _answer(
    models: Models, stage: str, request: Mapping[str, Any], trace: Trace | None, reuse: Reuse | None
) -> bytes | Failure:
    """A kept answer if one fits, or else a new one. Either passes only if its prompt was read whole."""
    kept = reuse.find(stage, request) if reuse else None
    answer = kept or await _new_answer(models, stage, request, trace, reuse)
    if isinstance(answer, Failure) or stage == EMBED or trace is None:
        return answer
    reply = parse_reply(answer)
    failure = await models.check_prompt(request["messages"], reply, trace)
    # With no verdict yet, a likely cut goes too: the context may be raised before the next trial.
    if failure and reuse and (models.cuts(request["messages"]) or is_round(tokens_of(reply).input)):
        reuse.discard(stage)
    return failure or answer


async def _new_answer(
    models: Models, stage: str, request: Mapping[str, Any], trace: Trace | None, reuse: Reuse | None
) -> bytes | Failure:
    if trace and stage != EMBED and (failure := trace.held_back()):
        return failure
    started, thrown_away = time.monotonic(), trace.retry_seconds if trace else 0.0
    reply = await (models.embed(request, trace) if stage == EMBED else models.chat(request, stage, trace))
    if isinstance(reply, Failure):
        return reply
    seconds = time.monotonic() - started - (trace.retry_seconds - thrown_away if trace else 0.0)
    if reuse:  # before the check, whose trial a rate limit or a crash may interrupt
        reuse.keep(stage, request, reply.raw, seconds)
    return reply.raw
