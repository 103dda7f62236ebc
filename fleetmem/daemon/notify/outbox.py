"""Messages wait here until every notifier has them, across restarts and outages."""

import hashlib
import uuid
from collections.abc import Callable, Iterable, Sequence

from fleetmem.alerts.messages import Message
from fleetmem.daemon.state.state import OutboxMessage, State

KEPT = 500


def enqueue(state: State, messages: Iterable[Message]) -> int:
    """Returns how many of the oldest had to make room."""
    for message in messages:
        state.outbox.put(OutboxMessage(message=message), uuid.uuid4().hex)
    return state.outbox.keep_newest(KEPT)


def deliver(state: State, destination: str, send: Callable[[Message], None]) -> None:
    """In order, stopping at the first failure, so that a resolve never overtakes its alert."""
    mark = _mark(destination)
    for key, letter in state.outbox.all().items():
        if mark not in letter.delivered_to:
            send(letter.message)
            with state.transaction():
                if current := state.outbox.get(key):
                    state.outbox.put(
                        OutboxMessage(message=current.message, delivered_to=(*current.delivered_to, mark)),
                        key,
                    )


def sweep(state: State, destinations: Sequence[str]) -> int:
    """Drops what all of today's destinations have, so a mended URL gets what the wrong one missed.

    Returns how many still wait.
    """
    marks = {_mark(destination) for destination in destinations}
    letters = state.outbox.all()
    done = [key for key, letter in letters.items() if marks <= set(letter.delivered_to)]
    for key in done:
        state.outbox.remove(key)
    return len(letters) - len(done)


def _mark(destination: str) -> str:
    return hashlib.sha256(destination.encode()).hexdigest()[:16]
