"""What a page is given, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from typing import Any, Protocol, TypeVar
from urllib.parse import quote, urlencode

from fleetmem.daemon.view import FleetView
from fleetmem.errors import BadInputError
from fleetmem.inventory.model import Inventory
from fleetmem.operations.fleet import OpenFleet
from fleetmem.web.access import Guesses
from fleetmem.web.actions.jobs import Jobs

T = TypeVar("T")


class Controller(Protocol):
    """The daemon, as far as the console cares."""

    fleet_view: FleetView
    state_folder: Path

    @property
    def inventory(self) -> Inventory: ...

    @property
    def log(self) -> Callable[[str], None]: ...

    @property
    def hide(self) -> Callable[[str], str]: ...

    @property
    def secret(self) -> Callable[[str], str]: ...


@dataclass(frozen=True)
class Console:
    """What all visits share."""

    controller: Controller
    jobs: Jobs
    guesses: Guesses = field(default_factory=Guesses)
    unbound: dict[str, str] = field(default_factory=dict)  # why, for each `listen` address that is not open

    def password(self) -> str | None:
        reference = self.controller.inventory.console.password
        return reference and self.controller.secret(reference)


@dataclass(frozen=True)
class Session:
    token: str = field(repr=False)
    by: str  # how and from where, for the history


class NotFoundError(BadInputError):
    pass


@dataclass(frozen=True)
class Visit:
    console: Console
    fleet_view: FleetView
    now: float
    path: str  # with its query
    values: Mapping[str, str] = field(
        default_factory=dict, repr=False
    )  # from the path, and the query or form
    session: Session | None = None

    def __getitem__(self, name: str) -> str:
        return self.values.get(name, "").strip()

    def choice(self, name: str, choices: Mapping[str, T], default: str) -> T:
        if (given := self[name] or default) not in choices:
            raise BadInputError(f"{name} must be one of {', '.join(choices)}.")
        return choices[given]

    def numbers(self, name: str, count: int) -> tuple[int, ...] | None:
        """A place in a list, as a link to the next page spells it."""
        if not self[name]:
            return None
        parts = self[name].split("_")
        if len(parts) != count or not all(p.removeprefix("-").isdecimal() and len(p) < 19 for p in parts):
            raise BadInputError("this link to a later page is damaged. Start from the first page.")
        return tuple(map(int, parts))

    def paged(self, entries: Sequence[object], size: int) -> dict[str, object]:
        """The entries of the page that was asked for, and how many the next page skips."""
        (skipped,) = self.numbers("skip", 1) or (0,)
        end = skipped + size
        return {"entries": entries[skipped:end], "later": end if len(entries) > end else None}

    @property
    def inventory(self) -> Inventory:
        return self.console.controller.inventory

    @property
    def state_folder(self) -> Path:
        return self.console.controller.state_folder

    @property
    def fleet(self) -> OpenFleet:
        return OpenFleet(self.inventory, self.state_folder)

    @property
    def limit(self) -> list[str]:
        return [self["host"]] if self["host"] else []


@dataclass(frozen=True)
class Page:
    template: str
    values: Mapping[str, Any] = field(default_factory=dict)
    status: HTTPStatus = HTTPStatus.OK


@dataclass(frozen=True)
class Redirect:
    to: str
    token: str | None = field(default=None, repr=False)  # for the cookie; an empty one removes it


@dataclass(frozen=True)
class Document:
    content_type: str
    body: bytes


Answer = Page | Redirect | Document


def url(*segments: object, **query: object) -> str:
    """Empty values are left out."""
    given = urlencode({name: value for name, value in query.items() if value})
    return "/" + "/".join(quote(str(segment), safe="") for segment in segments) + (given and f"?{given}")
