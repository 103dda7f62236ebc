"""Every address of the console, and what it takes to ask for it."""

from collections.abc import Callable
from typing import NamedTuple

from fleetmem.web.access import Need
from fleetmem.web.pages import actions, files, fleet, history, memories, sign_in, writes
from fleetmem.web.visit import Answer, Visit


class Route(NamedTuple):
    method: str
    path: str
    need: Need
    answer: Callable[[Visit], Answer]


ROUTES = (
    Route("GET", "/static/{name:.+}", Need.NOTHING, files.static),
    Route("GET", "/sign-in", Need.NOTHING, sign_in.form),
    Route("POST", "/sign-in", Need.NOTHING, sign_in.submit),
    # These must hold no memory's text without a session.
    Route("GET", "/", Need.LOOPBACK_OR_SESSION, fleet.overview),
    Route("GET", "/metrics", Need.LOOPBACK_OR_SESSION, files.metrics),
    Route("GET", "/hosts/{host}", Need.LOOPBACK_OR_SESSION, fleet.host),
    Route("GET", "/agents/{agent}", Need.LOOPBACK_OR_SESSION, fleet.agent),
    Route("GET", "/history", Need.LOOPBACK_OR_SESSION, history.listing),
    Route("GET", "/memories", Need.SESSION, memories.listing),
    Route("GET", "/memories/{host}/{id}", Need.SESSION, memories.show),
    Route("GET", "/changes", Need.SESSION, memories.changes),
    Route("GET", "/writes", Need.SESSION, writes.listing),
    Route("GET", "/writes/{host}/{id}", Need.SESSION, writes.show),
    Route("GET", "/do/{action}", Need.SESSION, actions.form),
    Route("POST", "/do/{action}", Need.SESSION, actions.propose),
    Route("GET", "/actions/{id}", Need.SESSION, actions.show),
    Route("POST", "/actions/{id}", Need.SESSION, actions.decide),
    Route("POST", "/sign-out", Need.SESSION, sign_in.sign_out),
)
