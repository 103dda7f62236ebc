"""Who may ask for what. No I/O."""

import threading
from enum import Enum, auto
from urllib.parse import urlsplit

from fleetmem.inventory.console import ConsoleKeys

LOOPBACK = "127.0.0.1"
SHORTEST_PASSWORD = 12
MOST_GUESSES, GUESSES_WITHIN = 10, 900.0
_LOOPBACK_NAMES = (LOOPBACK, "localhost", "::1")


class Need(Enum):
    NOTHING = auto()
    LOOPBACK_OR_SESSION = auto()
    SESSION = auto()


def is_own_name(host_header: str, keys: ConsoleKeys) -> bool:
    """Any web site can point a name of its own at this machine, and its scripts would then read the console."""
    return _name_in(host_header) in (
        *_LOOPBACK_NAMES,
        *keys.listen,
        urlsplit(keys.url or "").hostname or LOOPBACK,
    )


def is_from_this_machine(own_address: str, host_header: str) -> bool:
    return own_address == LOOPBACK and _name_in(host_header) in _LOOPBACK_NAMES


def is_own_origin(origin: str | None, host_header: str, keys: ConsoleKeys) -> bool:
    """With the port, since a cookie is also sent from the pages of every other port."""
    return origin is not None and origin in (f"http://{host_header.lower()}", keys.url)


def _name_in(host_header: str) -> str | None:
    try:
        return urlsplit(f"//{host_header}").hostname
    except ValueError:
        return None


class Guesses:
    """One allowance for everybody, since behind a proxy all have one address."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._wrong: list[float] = []

    def take(self, now: float) -> float:
        """Counts a guess, and returns 0, or else how long there is to wait."""
        with self._lock:
            self._wrong = [at for at in self._wrong if now - at < GUESSES_WITHIN]
            if len(self._wrong) >= MOST_GUESSES:
                return self._wrong[0] + GUESSES_WITHIN - now
            self._wrong.append(now)
            return 0

    def give_back(self, taken_at: float) -> None:
        with self._lock:
            self._wrong.remove(taken_at)
