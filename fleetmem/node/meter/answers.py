"""Reads the gateway's replies: is this a whole answer, and if not, whose fault is it?"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Any

JSON_STAGES = frozenset({"extract", "reconcile", "digest", "sweep"})
_LONGEST_PAUSE = 3600.0
_THINKING = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL)
_BRACKETS_AND_STRINGS = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?\Z)|[\[\]{}]', re.DOTALL)
_OPENER = re.compile(r"[\[{]")
_CODE = re.compile(r"[a-z_]{1,40}")


class Blame(Enum):
    OUTAGE = auto()  # every call would fail now
    UNCLEAR = auto()  # the gateway broke on this call, and may be fine for others
    REJECTED = auto()  # the gateway refused this request, and may refuse every one
    ANSWER = auto()  # the model's answer cannot be used


@dataclass(frozen=True)
class Failure:
    blame: Blame
    reason: str  # never the gateway's own words, which can quote a key or a memory
    retry_after: float | None = None


class Answer(Enum):
    WHOLE = "whole"
    CUT = "cut short"
    EMPTY = "empty"
    NOT_JSON = "not JSON"
    FILTERED = "stopped by a content filter"
    ABSENT = "missing, with no tokens counted"


@dataclass(frozen=True)
class Tokens:
    input: int = 0
    output: int = 0
    reasoning: int = 0


def tokens_of(reply: Mapping[str, Any]) -> Tokens:
    usage = _mapping(reply.get("usage"))
    details = _mapping(usage.get("completion_tokens_details"))
    counts = (usage.get("prompt_tokens"), usage.get("completion_tokens"), details.get("reasoning_tokens"))
    return Tokens(*(count if isinstance(count, int) else 0 for count in counts))


def read_answer(reply: Mapping[str, Any], stage: str) -> Answer:
    choices = reply.get("choices")
    choice = _mapping(choices[0] if isinstance(choices, list) and choices else None)
    content = _mapping(choice.get("message")).get("content")
    text = _THINKING.sub("", content).strip() if isinstance(content, str) else ""
    if choice.get("finish_reason") in ("length", "max_tokens") or text.startswith("<think"):
        return Answer.CUT
    if choice.get("finish_reason") == "content_filter":
        return Answer.FILTERED
    if not text:
        return Answer.EMPTY if tokens_of(reply) != Tokens() else Answer.ABSENT
    return _read_json(text) if stage in JSON_STAGES else Answer.WHOLE


def _read_json(text: str) -> Answer:
    """Some gateways say `stop` of an answer that they cut, so the brackets decide."""
    position = 0
    while opener := _OPENER.search(text, position):
        end = _end_of_value(text, opener.start())
        if end is None:
            return Answer.CUT
        try:
            json.loads(text[opener.start() : end], strict=False)
        except (ValueError, RecursionError):
            position = end  # brackets in the prose before the answer
        else:
            return Answer.WHOLE
    return Answer.NOT_JSON


def _end_of_value(text: str, start: int) -> int | None:
    depth = 0
    for token in _BRACKETS_AND_STRINGS.finditer(text, start):
        depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(token.group(), 0)
        if depth == 0:
            return token.end()
    return None


def embedding_widths(reply: Mapping[str, Any]) -> list[int]:
    data = reply.get("data")
    vectors = [_mapping(item).get("embedding") for item in data] if isinstance(data, list) else []
    # Base64 holds three bytes in four characters, and a float takes four bytes.
    return [
        len(v.rstrip("=")) * 3 // 16 if isinstance(v, str) else len(v) if isinstance(v, list) else 0
        for v in vectors
    ]


def refusal(status: int, reply: Mapping[str, Any], retry_after: str | None, now: float) -> Failure:
    code = _mapping(reply.get("error")).get("code")
    reason = f"the gateway answered {status}" + (f" ({code})" if _CODE.fullmatch(str(code)) else "")
    if status in (400, 413, 422):
        return Failure(Blame.REJECTED, reason)
    pause = _seconds_to_wait(retry_after, now)
    return Failure(Blame.UNCLEAR if status >= 500 and pause is None else Blame.OUTAGE, reason, pause)


def _seconds_to_wait(header: str | None, now: float) -> float | None:
    if header is None:
        return None
    try:
        numeric = re.fullmatch(r"\s*\d+(\.\d+)?\s*", header)
        seconds = float(header) if numeric else parsedate_to_datetime(header).timestamp() - now
    except ValueError:  # neither of the header's two forms: the usual backoff applies
        return None
    return min(max(seconds, 0.0), _LONGEST_PAUSE)


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
