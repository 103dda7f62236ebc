"""The entries of Hermes's memory files, and what became of one that is gone. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from fleetmem.host.hermes.memory_hook import FILES

SEPARATOR = "\n§\n"
# Hermes writes right after its hook. A file that changed later was changed by something else.
_CALL_TAKES = 30.0


class Cause(StrEnum):
    REMOVED = "removed"
    REPLACED = "replaced"
    EDITED = "edited"  # it went while others came, and no call says whether one of them took its place
    EMPTIED = "emptied"  # the whole file went at once, by no call


@dataclass(frozen=True)
class Held:
    """What is known of an entry that is in its file."""

    since: float
    doomed_to: Cause | None = None  # by a call, which may yet fail
    doomed_at: float = 0.0


@dataclass(frozen=True)
class Departure:
    text: str
    cause: Cause
    since: float
    at: float


def entries_of(text: str) -> list[str]:
    """As Hermes loads them, from text read with universal newlines."""
    return list(dict.fromkeys(filter(None, map(str.strip, text.split(SEPARATOR)))))


def characters_used(text: str) -> int:
    return len(SEPARATOR.join(entries_of(text)))


def compare(
    held: Mapping[str, Held], entries: Sequence[str], changed_at: float
) -> tuple[dict[str, Held], list[Departure]]:
    """What a file holds now, and what has left it."""
    now_held = {text: held.get(text) or Held(since=changed_at) for text in entries}
    gone = {text: known for text, known in held.items() if text not in now_held}
    if now_held.keys() - held.keys():
        unexplained = Cause.EDITED
    else:
        unexplained = Cause.EMPTIED if len(gone) > 1 and not entries else Cause.REMOVED
    return now_held, [
        Departure(text, _by_call(known, changed_at) or unexplained, known.since, changed_at)
        for text, known in gone.items()
    ]


def file_of(call: Any) -> str | None:
    return FILES.get(str(call.get("target") or "memory")) if isinstance(call, dict) else None


def with_call(held: Mapping[str, Held], call: Mapping[str, Any], at: float) -> dict[str, Held]:
    """Marks the entries that the call is about to remove or replace."""
    marked, working = dict(held), list(held)
    for action, old_text, content in _steps(call):
        matches = {text for text in working if old_text and old_text in text}
        if action == "add":
            working.append(content)
        elif action in ("remove", "replace", "patch") and len(matches) == 1:  # with more, Hermes refuses
            (text,) = matches
            working.remove(text)
            if action != "remove":
                working.append(content if action == "replace" else text.replace(old_text, content, 1))
            if text in held:
                cause = Cause.REMOVED if action == "remove" else Cause.REPLACED
                marked[text] = replace(held[text], doomed_to=cause, doomed_at=at)
    return marked


def _by_call(known: Held, changed_at: float) -> Cause | None:
    return known.doomed_to if abs(changed_at - known.doomed_at) < _CALL_TAKES else None


def _steps(call: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """A model wrote the call, so it may have any shape."""
    steps = call.get("operations") or [call]
    for step in steps if isinstance(steps, list) else ():
        if isinstance(step, dict):
            action, old_text, content, alias = (
                str(step.get(key) or "").strip() for key in ("action", "old_text", "content", "new_text")
            )
            yield action, old_text, content or alias
