"""Sign-in links and sessions of the console. The state holds only the hashes of their tokens."""

import hashlib
import hmac
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from fleetmem.daemon.state.folder import controller_is_running
from fleetmem.daemon.state.state import Admission, ConsoleAddress, State
from fleetmem.errors import FleetmemError

LINK_LASTS = 300
SESSION_LASTS = 14 * 86400


def announce(state_folder: Path, url: str | None) -> None:
    """Where the running controller serves its console."""
    with State(state_folder) as state:
        state.console.put(ConsoleAddress(url=url))


def new_link(state_folder: Path, base_url: str | None = None) -> str:
    """The token is in the fragment, which no server or proxy is sent."""
    if not controller_is_running(state_folder):
        raise FleetmemError(
            f"No controller is running on {state_folder}. Start one with `fleetmem run`, "
            "or give the same --inventory and --state-dir as it has."
        )
    with State(state_folder) as state:
        if not ((address := state.console.get()) and address.url):
            raise FleetmemError("The controller serves no console. Restart it, without --no-page.")
        token = secrets.token_urlsafe()
        state.links.put(Admission(until=time.time() + LINK_LASTS), _hashed(token))
    return f"{(base_url or address.url).rstrip('/')}/sign-in#{token}"


def use_link(state_folder: Path, token: str) -> bool:
    """A link works once."""
    with State(state_folder) as state, state.transaction():
        link = state.links.get(_hashed(token))
        state.links.remove(_hashed(token))
    return link is not None and link.until > time.time()


def open_session(state_folder: Path, password: str | None = None) -> str:
    """Returns its token."""
    token = secrets.token_urlsafe()
    session = Admission(until=time.time() + SESSION_LASTS, password=password and keyed(token, password))
    with State(state_folder) as state:
        state.sessions.put(session, _hashed(token))
    return token


def session_of(state_folder: Path, token: str, password: Callable[[], str | None]) -> Admission | None:
    """One that a password opened ends when that password is changed or removed."""
    with State(state_folder, create=False) as state:
        session = state.sessions.get(_hashed(token))
    if session is None or session.until <= time.time():
        return None
    return session if session.password is None or session.password == keyed(token, password() or "") else None


def end_session(state_folder: Path, token: str) -> None:
    with State(state_folder) as state:
        state.sessions.remove(_hashed(token))


def end_all_sessions(state_folder: Path) -> int:
    with State(state_folder, create=False) as state, state.transaction():
        count = len(state.sessions.names())
        for table in (state.sessions, state.links):
            for key in table.names():
                table.remove(key)
    return count


def keyed(token: str, text: str) -> str:
    """A digest that nobody can make, or guess `text` from, without the token."""
    return hmac.new(_bytes(token), _bytes(text), "sha256").hexdigest()


def _hashed(token: str) -> str:
    return hashlib.sha256(_bytes(token)).hexdigest()


def _bytes(text: str) -> bytes:
    return text.encode(errors="backslashreplace")
