"""What an operation tells its listener while it works. Its result is returned, and its failure is raised."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class Event:
    """An operation may define further kinds. A listener passes over those that it does not know."""


@dataclass(frozen=True)
class ProgressLine(Event):
    text: str


@dataclass(frozen=True)
class StageStarted(Event):
    """Work that may take a while has begun."""

    awaited: str  # what it spends its time waiting for
    if_interrupted: str  # what an interruption would leave; empty if there is nothing to say


@dataclass(frozen=True)
class StageEnded(Event):
    """The stage that started last is over, whether or not it went well."""


# It may be called from several threads at once, and must not raise.
Listener = Callable[[Event], None]


@contextmanager
def stage(listener: Listener, awaited: str, if_interrupted: str = "") -> Iterator[None]:
    """An interrupt leaves the stage with `if_interrupted` among its notes."""
    listener(StageStarted(awaited, if_interrupted))
    try:
        yield
    except KeyboardInterrupt as interrupt:
        if if_interrupted:
            interrupt.add_note(if_interrupted)
        raise
    finally:
        listener(StageEnded())


def progress_to(listener: Listener, host: str = "") -> Callable[[str], None]:
    """For the layers below, which report progress as lines. With `host`, each line starts with its name."""
    return lambda line: listener(ProgressLine(f"{host}: {line}" if host else line))
