"""Reads a written time, if it can mean only one thing: 01/02/2024 could be either of two days."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, tzinfo

_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %m %d")
_BEFORE_CLOCK = re.compile(r"(?= \d\d:\d\d)")


def parse_time(text: str, zone: tzinfo | None) -> float | None:
    """ISO 8601, whose day may be spelt in another way. `zone` is for a time that names none."""
    for spelling in _as_iso(text.strip(), zone):
        with suppress(ValueError, OverflowError, OSError):
            moment = datetime.fromisoformat(spelling.upper())
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    return None


def _as_iso(text: str, zone: tzinfo | None) -> Iterator[str]:
    yield text
    day, *clock = _BEFORE_CLOCK.split(text, maxsplit=1)
    for form in _DAYS:
        with suppress(ValueError):
            read = datetime.strptime(day.replace(",", ""), form).replace(tzinfo=zone)
            yield "".join([read.date().isoformat(), *clock])
