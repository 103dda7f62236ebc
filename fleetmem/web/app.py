"""Takes a request through the guards to its page, and the answer back."""

import asyncio
import hmac
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from http import HTTPStatus

from aiohttp import web

from fleetmem.background import described, in_background
from fleetmem.errors import BadInputError, CouldNotTellError, FleetmemError
from fleetmem.operations import sign_in
from fleetmem.web import access
from fleetmem.web.access import Need
from fleetmem.web.render import form_token, render
from fleetmem.web.routes import ROUTES, Route
from fleetmem.web.visit import Answer, Console, Document, NotFoundError, Page, Redirect, Session, Visit

_LARGEST_FORM = 2**18  # the longest text to erase fits, however it is spelled
_AT_ONCE = 32
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; "
    "img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_FAILURES = (
    (NotFoundError, HTTPStatus.NOT_FOUND, "Not found"),
    (BadInputError, HTTPStatus.BAD_REQUEST, "That cannot be shown"),
    (CouldNotTellError, HTTPStatus.BAD_GATEWAY, "No answer came"),
    (FleetmemError, HTTPStatus.INTERNAL_SERVER_ERROR, "That failed"),
)


def application(console: Console) -> web.Application:
    app, turns = web.Application(client_max_size=_LARGEST_FORM), asyncio.Semaphore(_AT_ONCE)

    def handler(route: Route) -> Callable[[web.Request], Awaitable[web.Response]]:
        async def handle(request: web.Request) -> web.Response:
            values = {**await _given(request), **request.match_info}
            async with turns:  # each on a thread, since a page may wait for a host
                respond = partial(_respond, console, route, request, values, _own_address(request))
                return await asyncio.wrap_future(in_background("console", respond))

        return handle

    for route in (*ROUTES, Route("GET", "/{path:.*}", Need.NOTHING, _no_page)):
        add = app.router.add_get if route.method == "GET" else app.router.add_post
        add(route.path, handler(route))
    return app


async def _given(request: web.Request) -> Mapping[str, str]:
    if request.method != "POST":
        return request.query
    if request.content_type != "application/x-www-form-urlencoded":  # an upload would be spooled to disk
        raise web.HTTPUnsupportedMediaType
    try:
        return {name: str(value) for name, value in (await request.post()).items()}
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form is not UTF-8.") from None


def _own_address(request: web.Request) -> tuple[str, int]:
    address, port, *_ = request.get_extra_info("sockname", ("", 0))
    return address, port


def _respond(
    console: Console, route: Route, request: web.Request, values: Mapping[str, str], own: tuple[str, int]
) -> web.Response:
    controller, named = console.controller, request.headers.get("Host", "localhost")
    if not access.is_own_name(named, controller.inventory.console):
        text = (
            "Ask for this page as localhost, or put the name that you use in the inventory, as console.url.\n"
        )
        return web.Response(status=HTTPStatus.FORBIDDEN, text=text, headers=_HEADERS)
    cookie = f"fleetmem-{own[1]}"  # two controllers on one machine must not sign each other out
    visit = Visit(console, controller.fleet_view, time.time(), request.raw_path, values)
    try:
        visit = replace(visit, session=_session(visit, request, request.cookies.get(cookie)))
        answer = _refusal(visit, route, request, access.is_from_this_machine(own[0], named)) or route.answer(
            visit
        )
        response = _response(visit, answer)
    except Exception as error:  # noqa: BLE001 - it is shown, and logged if nobody foresaw it
        response = _response(visit, _failure(visit, error))
    else:
        if isinstance(answer, Redirect) and answer.token is not None:
            lasts = sign_in.SESSION_LASTS if answer.token else 0
            secure = request.headers["Origin"].startswith("https:")
            response.set_cookie(
                cookie, answer.token, max_age=lasts, httponly=True, samesite="Lax", secure=secure
            )
    response.headers.update(_HEADERS)
    return response


def _session(visit: Visit, request: web.Request, token: str | None) -> Session | None:
    try:
        found = token and sign_in.session_of(visit.state_folder, token, visit.console.password)
    except FleetmemError as error:  # the open pages must still tell of a damaged state
        visit.console.controller.log(f"the console cannot check a session: {error}")
        return None
    if not (token and found):
        return None
    return Session(token, f"signed in by {'password' if found.password else 'link'}, from {request.remote}")


def _refusal(visit: Visit, route: Route, request: web.Request, is_local: bool) -> Page | None:
    is_post, session = route.method == "POST", visit.session
    is_open = route.need is Need.NOTHING or (route.need is Need.LOOPBACK_OR_SESSION and is_local)
    if not (session or is_open):
        return Page("sign_in", {"next": "/" if is_post else visit.path}, HTTPStatus.UNAUTHORIZED)
    if not is_post:
        return None
    is_ours = access.is_own_origin(request.headers.get("Origin"), request.host, visit.inventory.console)
    if session and route.need is Need.SESSION:
        is_ours &= visit["form_token"].isascii() and hmac.compare_digest(
            visit["form_token"], form_token(session)
        )
    if is_ours:
        return None
    why = (
        "This form is from another site or an earlier session, so nothing was done. Load its page again. "
        "Behind a proxy, console.url must be what the browser asks for."
    )
    return Page("failure", {"title": "Refused", "why": why}, HTTPStatus.FORBIDDEN)


def _failure(visit: Visit, error: Exception) -> Page:
    for kind, status, title in _FAILURES:
        if isinstance(error, kind):
            return Page("failure", {"title": title, "why": str(error)}, status)
    visit.console.controller.log(f"the console failed: {described(error)}")
    why = "This is a fault in fleetmem. The controller's log has the error."
    return Page("failure", {"title": "The page failed", "why": why}, HTTPStatus.INTERNAL_SERVER_ERROR)


def _response(visit: Visit, answer: Answer) -> web.Response:
    match answer:
        case Redirect():
            return web.Response(status=HTTPStatus.SEE_OTHER, headers={"Location": answer.to})
        case Document():
            return web.Response(body=answer.body, headers={"Content-Type": answer.content_type})
        case Page():
            body = render(visit, answer).encode(errors="replace")
            return web.Response(status=answer.status, body=body, content_type="text/html", charset="utf-8")


def _no_page(_: Visit) -> Page:
    raise NotFoundError("The console has no page at this address.")
