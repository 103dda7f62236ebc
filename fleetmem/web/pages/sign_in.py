"""Signing in, by a link of `fleetmem ui` or by the password, and signing out."""

import hmac
import math
import re
import time
from http import HTTPStatus

from fleetmem.errors import FleetmemError
from fleetmem.operations import sign_in
from fleetmem.web.access import SHORTEST_PASSWORD
from fleetmem.web.visit import Page, Redirect, Visit
from fleetmem.wording import counted

_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")


def form(visit: Visit) -> Page:
    return Page("sign_in", {"next": _next(visit)})


def submit(visit: Visit) -> Page | Redirect:
    if visit["link"]:
        if sign_in.use_link(visit.state_folder, visit["link"]):
            return Redirect(_next(visit), sign_in.open_session(visit.state_folder))
        return (
            Redirect(_next(visit))
            if visit.session
            else _refused(visit, "That link has been used, or is too old.")
        )
    return _by_password(visit)


def sign_out(visit: Visit) -> Redirect:
    assert visit.session
    sign_in.end_session(visit.state_folder, visit.session.token)
    return Redirect("/", "")


def _by_password(visit: Visit) -> Page | Redirect:
    console, now = visit.console, time.monotonic()
    if wait := console.guesses.take(now):
        why = f"Too many wrong passwords were tried. Wait {counted(math.ceil(wait / 60), 'minute')}, or use a link."
        return _refused(visit, why, HTTPStatus.TOO_MANY_REQUESTS)
    try:
        password = _usable_password(visit)
    except FleetmemError as error:
        console.controller.log(f"the console's password cannot be used: {error}")
        why = "The console has no password that can be used. The controller's log says why."
        return _refused(visit, why, HTTPStatus.SERVICE_UNAVAILABLE)
    if not hmac.compare_digest(sign_in.keyed("", visit["password"]), sign_in.keyed("", password)):
        console.controller.log("a wrong password was tried at the console")
        return _refused(visit, "That is not the password.")
    console.guesses.give_back(now)
    return Redirect(_next(visit), sign_in.open_session(visit.state_folder, password))


def _usable_password(visit: Visit) -> str:
    if (password := visit.console.password()) is None:
        raise FleetmemError("the inventory has no console.password.")
    if len(password) < SHORTEST_PASSWORD:
        raise FleetmemError(f"it has fewer than {SHORTEST_PASSWORD} characters.")
    return password


def _refused(visit: Visit, why: str, status: HTTPStatus = HTTPStatus.UNAUTHORIZED) -> Page:
    return Page("sign_in", {"next": _next(visit), "why": why}, status)


def _next(visit: Visit) -> str:
    return visit["next"] if _OWN_PATH.fullmatch(visit["next"]) else "/"
