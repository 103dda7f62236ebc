"""Lengths of time as people write them: 30s, 30m, 3h, 1h30m, 2d."""

import re
from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

from fleetmem.inventory.problems import quoted

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?) ?(ms|[wdhms]) ?"
_LONGEST = timedelta(days=36500)


def parse_duration(text: str) -> timedelta:
    """Raises ValueError, so it serves as a click option's `type`."""
    if not re.fullmatch(f"(?:{_PART})+|0", text.strip()):
        raise ValueError(f"{quoted(text)} is not a length of time. Write it like 30s, 30m, 1h30m or 2d.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, text))
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{quoted(text)} is over a hundred years. Use a shorter time.")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    left, text = round(duration.total_seconds() * 1000), ""
    for unit in ("d", "h", "m", "s", "ms"):
        count, left = divmod(left, round(_SECONDS[unit] * 1000))
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def _as_duration(value: object) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(value if isinstance(value, str) else "")


def _not_zero(duration: timedelta) -> timedelta:
    if duration <= timedelta(0):
        raise ValueError("cannot be zero. Use a time such as 30s or 30m.")
    return duration


Duration = Annotated[
    timedelta,
    PlainValidator(_as_duration),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema({"type": ["string", "integer"], "examples": ["30s", "1h30m", "2d"]}),
]
PositiveDuration = Annotated[Duration, AfterValidator(_not_zero)]
