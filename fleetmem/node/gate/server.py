"""The gate's HTTP server: where it listens, who is calling, and how it says no."""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler

from fleetmem.node.gate import admission
from fleetmem.node.gate.addresses import Addresses
from fleetmem.node.gate.admission import LARGEST_REQUEST, RefusedError
from fleetmem.node.gate.reach import DeniedError, Reach, reach_of
from fleetmem.node.gate.recall import HOLD
from fleetmem.node.gate.routes import Routes, Visit
from fleetmem.node.gate.tokens import Tokens
from fleetmem.protocol.report import AccessFacts
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.writes import Refusals

_UNREADABLE = (HttpProcessingError, web.RequestPayloadError, ConnectionError)
_FOLLOW_EVERY = 5.0
_DENIALS_LOGGED_EVERY = 60.0


def _without_the_request(record: logging.LogRecord) -> bool:
    """aiohttp logs a request that it cannot parse with a traceback, which quotes its headers or its text."""
    if record.exc_info and isinstance(error := record.exc_info[1], _UNREADABLE):
        record.msg, record.args = "a request could not be read (%s)", (type(error).__name__,)
        record.exc_info = None
    return True


logger = logging.getLogger(__name__)
logger.addFilter(_without_the_request)


class Gate:
    def __init__(self, spec: Callable[[], HostSpec], routes: Routes, tokens: Tokens) -> None:
        self._spec = spec
        self._routes = routes
        self._tokens = tokens
        self._denials: Refusals | None = None
        self._denial_logged_at = 0.0
        self._near, self._far = self._server(from_afar=False), self._server(from_afar=True)
        self._addresses = Addresses(self._far)

    async def start(self, listener: socket.socket) -> None:
        for server in (self._near, self._far):
            await server.setup()
        await web.SockSite(self._near, listener, backlog=1024).start()
        await self.follow_spec()

    async def stop(self) -> None:
        for site in (*self._near.sites, *self._far.sites):
            await site.stop()
        await asyncio.sleep(0.25)  # a connection that was just accepted has yet to send its request
        await asyncio.gather(self._near.cleanup(), self._far.cleanup())

    async def follow_spec(self) -> AccessFacts:
        """Takes up the spec's tokens and addresses."""
        problems = self._tokens.learn(self._spec()) + await self._addresses.follow(self._spec())
        return AccessFacts(problems=tuple(problems), denials=self._denials)

    async def keep_following_spec(self) -> None:
        while True:
            await asyncio.sleep(_FOLLOW_EVERY)
            await self.follow_spec()

    def _server(self, *, from_afar: bool) -> web.AppRunner:
        @web.middleware
        async def refusing(request: web.Request, handler: Handler) -> web.StreamResponse:
            return await self._answer(request, handler, from_afar)

        app = web.Application(client_max_size=LARGEST_REQUEST, middlewares=[refusing])
        for prefix in ("", "/t/{token}"):
            app.router.add_route("GET", prefix + "/{route:health|healthz}{slash:/?}", _health)
            for method, path, route in self._routes.table:
                app.router.add_route(
                    method, prefix + path + "{slash:/?}", partial(self._visit, route, from_afar)
                )
        return web.AppRunner(app, logger=logger, access_log=None, shutdown_timeout=HOLD + 1)

    async def _visit(
        self, route: Callable[[Visit], Awaitable[web.Response]], from_afar: bool, request: web.Request
    ) -> web.Response:
        spec = self._spec()
        if self._routes.is_canary(request) and not from_afar:
            return await route(Visit(request, spec, Reach()))
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        token = request.match_info.get("token") or (bearer.strip() if scheme.lower() == "bearer" else "")
        holder = self._tokens.holder(token, spec) if token else None
        return await route(Visit(request, spec, reach_of(spec, holder, from_afar=from_afar)))

    async def _answer(self, request: web.Request, handler: Handler, from_afar: bool) -> web.StreamResponse:
        try:
            admission.refuse_web_pages(request.headers, any_host=from_afar)
            if not request.raw_path.isascii():
                raise RefusedError("the address holds a character that is not ASCII. Percent-encode it")
            return await handler(request)
        except RefusedError as refusal:
            status, message = refusal.status, str(refusal)
            if isinstance(refusal, DeniedError):
                self._note_denial(request, refusal)
        except TimeoutError:
            status, message = 503, "the sidecar is not serving; `fleetmem status` says why"
        except web.HTTPRequestEntityTooLarge:
            status, message = 413, f"the request is larger than {LARGEST_REQUEST // 2**20} MiB"
        except (HttpProcessingError, web.RequestPayloadError):
            status, message = 400, "the body cannot be read. Check its Content-Encoding and its length"
        except (web.HTTPNotFound, web.HTTPMethodNotAllowed):
            status, message = 404, "not_found"
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else None
        return web.json_response({"success": False, "error": message}, status=status, headers=headers)

    def _note_denial(self, request: web.Request, denial: DeniedError) -> None:
        """Never with the path, which may hold a token."""
        now = time.time()
        self._denials = Refusals(count=(self._denials.count if self._denials else 0) + 1, last_at=now)
        if abs(now - self._denial_logged_at) >= _DENIALS_LOGGED_EVERY:
            self._denial_logged_at = now
            logger.warning("a request from %s was refused: %s", request.remote, denial)


async def _health(request: web.Request) -> web.Response:
    # Always 200: on anything else the Hermes plugin turns memory off, or kills the port's holder.
    return web.json_response({"status": "ok" if request.match_info["route"] == "healthz" else "alive"})
