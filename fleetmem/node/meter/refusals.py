"""Reads the gateway's errors: is it the account, the gateway or this one request?"""

import json
import re
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from fleetmem.node.meter.answers import Blame, Failure

_LONGEST_PAUSE = 3600.0
_CODE = re.compile(r"[a-z_]{1,40}")
# Not 403, which is also how a moderator or a firewall turns away one prompt.
_ABOUT_THE_ACCOUNT = (401, 402, 404, 407, 429)
_UNPAID = re.compile(r"insufficient[_ ](\w+[_ ])?(quota|balance|credits)|credit balance|arrearage")
_TOO_LARGE = re.compile(
    r"too (large|long|many)|context[_ ](length|size|window)|batch[_ ]size|n_ctx|input length|(less|more) than \d"
    r"|max\w*[_ ](input|number|sequence|tokens)|at most \d"
)
# These call a request that can never fit a rate limit, or a failure of their own.
_NEVER_FITS = {429: "request too large", 500: "too large to process|exceeds the available context"}


def status_within(reply: Mapping[str, Any]) -> int | None:
    """A gateway that has already sent its 200 puts the real status in the body."""
    code = _code(reply)
    return int(code) if re.fullmatch(r"[45]\d\d", code) else None


def refusal(status: int, reply: Mapping[str, Any], headers: Mapping[str, str], now: float) -> Failure:
    code, complaint = _code(reply), json.dumps(reply).lower()
    reason = f"the gateway answered {status}" + (f" ({code})" if _CODE.fullmatch(code) else "")
    pause = _seconds_to_wait(headers, now)
    if _UNPAID.search(code) or (status != 422 and _UNPAID.search(complaint[:300])):  # 422 echoes the prompt
        return Failure(Blame.OUTAGE, reason, pause)
    if status == 413 or (status in _NEVER_FITS and re.search(_NEVER_FITS[status], complaint)):
        return Failure(Blame.REJECTED, reason, too_large=True)
    if status in (400, 422):
        return Failure(Blame.REJECTED, reason, too_large=bool(_TOO_LARGE.search(complaint)))
    everyones = status < 400 or status in _ABOUT_THE_ACCOUNT or pause is not None
    return Failure(Blame.OUTAGE if everyones else Blame.UNCLEAR, reason, pause)


def _code(reply: Mapping[str, Any]) -> str:
    error = reply.get("error")
    return str(error.get("code")) if isinstance(error, dict) else ""


def _seconds_to_wait(headers: Mapping[str, str], now: float) -> float | None:
    milliseconds, header = headers.get("retry-after-ms", ""), headers.get("retry-after")
    if _is_number(milliseconds):
        seconds = float(milliseconds) / 1000
    elif header is None:
        return None
    else:
        try:
            seconds = float(header) if _is_number(header) else parsedate_to_datetime(header).timestamp() - now
        except ValueError:  # neither of the header's two forms: the usual backoff applies
            return None
    return min(max(seconds, 0.0), _LONGEST_PAUSE)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"\s*\d+(\.\d+)?\s*", text))
