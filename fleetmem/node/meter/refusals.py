"""Reads the gateway's errors: is it the account, the gateway or this one request?"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from fleetmem.node.meter.answers import Blame, Failure

_LONGEST_PAUSE = 3600.0
_NAME = re.compile(r"[a-z_]{1,40}|[A-Z_]{1,40}|(?:[A-Z][a-z]+){1,6}")
_VAGUE = re.compile(r"(?i)none|null|(invalid_request_|bad_?request_?|(internal_?)?server_?|api_)?(error)?")
# Not 403, which is also how a moderator or a firewall turns away one prompt.
_ABOUT_THE_ACCOUNT = (401, 402, 404, 407, 429)
_TOO_LARGE = re.compile(
    r"too (large|long|many)|context[_ ](length|size|window)|batch[_ ]size|n_ctx|input length|(less|more) than \d"
    r"|max\w*[_ ](input|number|sequence|tokens)|at most \d"
)
# These call a request that can never fit a rate limit, or a failure of their own.
_NEVER_FITS = {429: "request too large", 500: "too large to process|exceeds the available context"}


@dataclass(frozen=True)
class _Cause:
    meaning: str
    fix: str
    names: str = ""  # a pattern for the error's code or type
    words: str = ""  # a pattern for its message
    statuses: tuple[int, ...] = ()


_UNPAID = r"insufficient[_ ](\w+[_ ])?(quota|balance|credits|funds)|credit balance|arrearage"
_BALANCE = _Cause(
    "the account's balance is too low",
    "Add credit to the balance at the gateway.",
    names=f"{_UNPAID}|billing|payment_required",
    words=f"{_UNPAID}|requires more credits",
    statuses=(402,),
)
_BUDGET = _Cause(
    "the budget that it allows is spent",
    "Raise the budget at the gateway, or wait until it is reset.",
    names=r"budget_?(exceeded|limit)|spend_limit",
    words=r'"message": "(budget (has been )?exceeded|exceededbudget|key limit exceeded)',
)
_KEY = _Cause(
    "it does not accept the key",
    "Check the key in api_key, and any in headers.",
    # LiteLLM without a database answers `no_db_connection` to any key but its master key.
    names=r"auth(entication)?_?error|unauthenticated|(invalid|expired)_(api_)?key|virtual_key|token_not_found"
    r"|no_db_connection",
    words=r'"message": "(api key (not valid|expired)|please pass a valid api key)',
    statuses=(401,),
)
_CONTEXT = _Cause(
    "the prompt does not fit the model's context",
    "Raise the context size at the model's server (llama.cpp: --ctx-size), or choose a model with a larger one.",
    names=r"exceed_context|context_?(length|window|size)",
    words=r"contextwindowexceeded|exceeds the (available )?context|maximum context length|prompt is too long",
)
_CAUSES = (
    _BUDGET,
    _BALANCE,
    _CONTEXT,
    _Cause(
        "it does not offer this model at this URL, or not to this key",
        "Check the model's name and base_url, and that the key may use the model.",
        names=r"(model|deployment)_?(not_?found|blocked|access)",
        words=r"invalid model name|not a valid model",
        statuses=(404,),
    ),
    _KEY,
    _Cause(
        "its content filter stopped the prompt",
        "Loosen the filter at the gateway, or choose another model.",
        names=r"content_?(filter|policy)",
    ),
    _Cause(
        "it does not take this switch for thinking",
        "Choose another sidecar.llm.thinking.style, or remove the switches for a model that cannot think.",
        words=r"(support|unrecognized|unknown|not permitted).{0,60}(thinking|reasoning|chat_template_kwargs)",
    ),
    _Cause(
        "the server behind it has just failed",
        "Read the gateway's log, and check the model's server.",
        names=r"deployments_in_cooldown",
    ),
    _Cause("the proxy wants other credentials", "Check the credentials in proxy.", statuses=(407,)),
    _Cause(
        "its rate limit is reached",
        "Writes wait and go on by themselves. If they fall behind, raise the rate limit at the gateway.",
        statuses=(429,),
    ),
    _Cause(
        "it points to another URL",
        "Set base_url to the URL that it points to; a redirect is never followed.",
        statuses=(301, 302, 303, 307, 308),
    ),
)


def status_within(reply: Mapping[str, Any]) -> int | None:
    """A gateway that has already sent its 200 puts the real status in the body."""
    error = reply.get("error")
    code = str(error.get("code")) if isinstance(error, dict) else ""
    return int(code) if re.fullmatch(r"[45]\d\d", code) else None


def refusal(status: int, reply: Mapping[str, Any], headers: Mapping[str, str], now: float) -> Failure:
    names, complaint = _names(reply), json.dumps(reply).lower()
    # A 422 echoes the prompt, and so may the end of any other complaint.
    cause = _cause(status, " ".join(names).lower(), "" if status == 422 else complaint[:300])
    reason = f"the gateway answered {status}" + (f" ({names[0]})" if names else "")
    reason, fix = (f"{reason}: {cause.meaning}", cause.fix) if cause else (reason, None)
    pause = _seconds_to_wait(headers, now)
    if cause in (_BALANCE, _BUDGET, _KEY):
        if cause is _BALANCE and "max_tokens" in complaint:
            fix = f"{fix} It must cover a whole answer, so a lower sidecar.llm.min_output_tokens needs less."
        return Failure(Blame.OUTAGE, reason, pause, fix=fix)
    never_fits = status in _NEVER_FITS and re.search(_NEVER_FITS[status], complaint)
    if status == 413 or never_fits or cause is _CONTEXT:
        return Failure(Blame.REJECTED, reason, too_large=True, fix=fix)
    if status in (400, 422):
        return Failure(Blame.REJECTED, reason, too_large=bool(_TOO_LARGE.search(complaint)), fix=fix)
    everyones = status < 400 or status in _ABOUT_THE_ACCOUNT or pause is not None
    return Failure(Blame.OUTAGE if everyones else Blame.UNCLEAR, reason, pause, fix=fix)


def _cause(status: int, names: str, words: str) -> _Cause | None:
    """A name says more than the message, and the message more than the status."""
    found = (
        *(cause for cause in _CAUSES if cause.names and re.search(cause.names, names)),
        *(cause for cause in _CAUSES if cause.words and re.search(cause.words, words)),
        *(cause for cause in _CAUSES if status in cause.statuses),
    )
    return found[0] if found else None


def _names(reply: Mapping[str, Any]) -> list[str]:
    """What the gateway calls the error. Only a bare word is taken, since a message can quote a key."""
    holders = (reply.get("error"), reply.get("detail"), reply)
    found = (h.get(key) for h in holders if isinstance(h, dict) for key in ("code", "type", "status"))
    return [n for n in found if isinstance(n, str) and _NAME.fullmatch(n) and not _VAGUE.fullmatch(n)]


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
