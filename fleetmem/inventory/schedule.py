"""When something recurs: a cron line or a time of day, and the zone that it is read in."""

import re
import zoneinfo
from datetime import UTC, datetime
from typing import Annotated

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from fleetmem.inventory.problems import closest, quoted

_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
}
_REMEDY = 'Use a time of day such as 03:00, or five cron fields such as "0 3 * * *".'


def parse_schedule(text: str) -> str:
    """Five cron fields that fire at some time."""
    if time := re.fullmatch(r"([01]?[0-9]|2[0-3]):([0-5][0-9])(:00)?", text.strip()):
        return f"{int(time[2])} {int(time[1])} * * *"
    fields = _SHORTHANDS.get(text.strip(), text).split()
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
        match = closest(name, zoneinfo.available_timezones())
        remedy = f"Did you mean {match}?" if match else "Use a name such as Europe/Berlin or UTC."
        raise ValueError(f"{quoted(name)} is not a time zone. {remedy}") from None
    return name


Schedule = Annotated[str, AfterValidator(parse_schedule)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
