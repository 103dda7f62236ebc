"""Fills the templates. They escape every value, and no Python builds markup."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context

from fleetmem import wording
from fleetmem.operations.sign_in import keyed
from fleetmem.web import health
from fleetmem.web.visit import Page, Session, Visit, url

# In backticks, or else bare up to the end of its clause.
_COMMAND = re.compile(
    r"`([^`]*)`|(?:^|(?<=: )|(?<=then )|(?<=or ))(fleetmem [a-z][^`]*?)(?=[.,;] | or |\.?$)"
)


def render(visit: Visit, page: Page) -> str:
    return (
        _environment()
        .get_template(f"{page.template}.html")
        .render(
            visit=visit,
            fleet_view=visit.fleet_view,
            now=visit.now,
            form_token=visit.session and form_token(visit.session),
            **page.values,
        )
    )


def form_token(session: Session) -> str:
    return keyed(session.token, "form")


def commands_in(advice: str) -> Iterator[tuple[str, bool]]:
    """Its parts, each with whether it is a command."""
    for place, part in enumerate(_COMMAND.split(advice)):
        if part:
            yield part, place % 3 > 0


@pass_context
def _when(context: Context, moment: float) -> str:
    return health.dated(moment, context["fleet_view"].zone)


@pass_context
def _iso(context: Context, moment: float) -> str:
    return datetime.fromtimestamp(moment, context["fleet_view"].zone).isoformat(timespec="seconds")


@pass_context
def _without_secrets(context: Context, value: Any) -> Any:
    """Evidence quotes gateways, and some gateways quote the key that they refuse."""
    return context["visit"].console.controller.hide(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("fleetmem.web"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_secrets,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(when=_when, iso=_iso, words=health.in_words, number="{:,}".format)
    environment.globals.update(
        url=url,
        health=health,
        commands_in=commands_in,
        span=wording.span,
        size=wording.size,
        ago=wording.ago,
        counted=wording.counted,
        money=wording.money,
    )
    return environment
