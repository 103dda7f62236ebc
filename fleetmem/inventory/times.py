"""Times as people write them: a length such as 1h30m, a date, a cron line or a time of day, and a zone."""

import re
import zoneinfo
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator, PlainSerializer, PlainValidator, WithJsonSchema

from fleetmem.inventory.problems import closest, quoted

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = r"([0-9]{1,9}(?:\.[0-9]+)?) ?(ms|[wdhms]) ?"
_UNIT_IN_WORDS = r"(?i)(w(?:ee)?k|day|h(?:ou)?r|min(?:ute)?|sec(?:ond)?)s?"
_DAYS = ("%Y/%m/%d", "%d.%m.%Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %m %d")
_BEFORE_CLOCK = re.compile(r" (?=\d\d?:\d\d)")
_TWELVE_HOURS = re.compile(r"(?i)^(0?[1-9]|1[0-2])(:[0-9:.]+)?\s?([ap])m\b")
_LONGEST = timedelta(days=36500)
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
_REMEDY = 'Use a time of day such as 03:00, or five cron fields such as "0 3 * * *".'


def parse_duration(text: str) -> timedelta:
    """Raises ValueError, so it serves as a click option's `type`."""
    short = re.sub(_UNIT_IN_WORDS, lambda unit: unit[0][0].lower(), text)
    short = re.sub("[WDHS]", lambda unit: unit[0].lower(), short)  # M may be a month
    if not re.fullmatch(f"(?:{_PART})+|0", short.strip()):
        raise ValueError(f"{quoted(text)} is not a length of time. Write it like 30s, 30m, 1h30m or 2d.")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_PART, short))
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


def parse_time(text: str, zone: tzinfo | None) -> float | None:
    """ISO 8601, or another spelling that can mean only one thing: 01/02/2024 could be two days.

    `zone` is for a time that names none.
    """
    for spelling in _as_iso(re.sub(r"(?i) ?(UTC|GMT)$", "Z", text.strip()), zone):
        with suppress(ValueError, OverflowError, OSError):
            moment = datetime.fromisoformat(spelling.upper())
            return moment.replace(tzinfo=moment.tzinfo or zone).timestamp()
    return None


def _as_iso(text: str, zone: tzinfo | None) -> Iterator[str]:
    yield text
    day, *rest = _BEFORE_CLOCK.split(text, maxsplit=1)
    clock = [_in_24_hours(part) for part in rest]
    yield " ".join([day, *clock])
    for form in _DAYS:
        with suppress(ValueError):
            read = datetime.strptime(day.replace(",", ""), form).replace(tzinfo=zone)
            yield " ".join([read.date().isoformat(), *clock])


def _in_24_hours(clock: str) -> str:
    """9:30 PM is 21:30, and 9:30 is 09:30."""
    if found := _TWELVE_HOURS.match(clock):
        hour = int(found[1]) % 12 + (12 if found[3] in "pP" else 0)
        clock = f"{hour}{found[2] or ':00'}{clock[found.end() :]}"
    return f"0{clock}" if clock[1:2] == ":" else clock


def parse_schedule(text: str) -> str:
    """Five cron fields that fire at some time."""
    if time := re.fullmatch(r"([01][0-9]|2[0-3]):([0-5][0-9])(:00)?", _in_24_hours(text.strip())):
        return f"{int(time[2])} {int(time[1])} * * *"
    fields = _SHORTHANDS.get(text.strip().lower(), text).split()
    if len(fields) != 5 or not text.isascii():
        raise ValueError(f"{quoted(text)} is not a schedule. {_REMEDY}")
    cron = " ".join(fields)
    try:
        next(CronSim(cron, datetime(2000, 1, 1, tzinfo=UTC)))
    except CronSimError as error:
        raise ValueError(f"{quoted(text)} can never fire: {str(error).lower()}. {_REMEDY}") from None
    except StopIteration:
        raise ValueError(f"{quoted(text)} can never fire. {_REMEDY}") from None
    return cron


def _known_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
        if name.lower() in zones:
            return zones[name.lower()]
        match = closest(name, zones.values())
        remedy = f"Did you mean {match}?" if match else "Use a name such as Europe/Berlin or UTC."
        raise ValueError(f"{quoted(name)} is not a time zone. {remedy}") from None
    return name


Schedule = Annotated[str, AfterValidator(parse_schedule)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
