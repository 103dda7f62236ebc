"""How far YAML may expand. Aliases let a few lines stand for more than fits in memory."""

from collections.abc import Iterable
from typing import Any

_LARGEST = 200_000  # values, with long texts counted as several
DEEPEST = 30
UNBOUNDED = "expands without bound. Remove the aliases that hold or multiply each other, and deep nesting"


def line_of_excess(events: Iterable[Any]) -> int | None:
    """Where a document passes the limits, found without building it, from the events of PyYAML or ruamel."""
    anchored: dict[str, tuple[int, int]] = {}  # the size and the height of each
    unclosed: list[tuple[str, int]] = []  # each collection's anchor, and the size before it
    heights, size = [0], 0
    for event in events:
        kind, own, height = type(event).__name__, 0, 0
        if kind in ("MappingStartEvent", "SequenceStartEvent"):
            anchored[event.anchor] = (_LARGEST + 1, 0)  # until it closes, an alias to it never ends
            unclosed.append((event.anchor, size))
            heights.append(0)
            own = 1
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            (anchor, before), height = unclosed.pop(), heights.pop() + 1
            anchored[anchor] = (size - before, height)
        elif kind == "ScalarEvent":
            own, height = anchored[event.anchor] = (1 + len(event.value) // 64, 0)
        elif kind == "AliasEvent":
            own, height = anchored.get(event.anchor, (1, 0))
        size, heights[-1] = size + own, max(heights[-1], height)
        if size > _LARGEST or len(unclosed) + height > DEEPEST:
            return int(event.start_mark.line) + 1
    return None
