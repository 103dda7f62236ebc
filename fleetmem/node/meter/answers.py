"""Reads the gateway's replies: is this a whole answer, and if not, whose fault is it?"""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from fleetmem.node.meter.reasoning import split_reasoning

JSON_STAGES = frozenset({"extract", "reconcile", "digest", "sweep"})
# An escaped backslash and a whole pair are matched only so that they are passed over.
_HALF_CHARACTER = re.compile(
    r"\\\\|\\u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>\\u[dD][89a-fA-F][0-9a-fA-F]{2})"
)
_BRACKETS_AND_STRINGS = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\\?\Z)|[\[\]{}]', re.DOTALL)
_OPENER = re.compile(r"[\[{]")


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
    too_large: bool = False
    fix: str | None = None  # where the cause is known


class Answer(Enum):
    WHOLE = "whole"
    CUT = "cut short"
    EMPTY = "empty"
    NOT_JSON = "not JSON"
    FILTERED = "stopped by a content filter"
    REFUSED = "refused by the model"
    ABSENT = "missing, with no tokens counted"
    BROKEN = "broken off by the gateway"

    @property
    def blame(self) -> Blame:
        return Blame.UNCLEAR if self in (Answer.ABSENT, Answer.BROKEN) else Blame.ANSWER


# By `finish_reason`. Gateways add words of their own to OpenAI's, or pass on those of the model's maker.
_ENDINGS = {
    word: answer
    for answer, words in {
        Answer.CUT: "length max_tokens max_output_tokens model_length model_context_window_exceeded",
        Answer.FILTERED: "content_filter content_filtered sensitive safety recitation prohibited_content refusal",
        Answer.BROKEN: "error network_error insufficient_system_resource abort aborted",
    }.items()
    for word in words.split()
}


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


def parse_reply(body: bytes) -> dict[str, Any]:
    """Empty if the body is no JSON object."""
    try:
        parsed = json.loads(_whole_characters(body.decode("utf-8-sig", "replace")))
    except (ValueError, RecursionError):
        return {}
    # Google's gateway wraps an error in a list.
    return dict(_mapping(parsed[0] if isinstance(parsed, list) and len(parsed) == 1 else parsed))


def _whole_characters(json_text: str) -> str:
    """JSON can spell half of an emoji, which no store can encode."""
    return _HALF_CHARACTER.sub(lambda found: r"\ufffd" if found["half"] else found[0], json_text)


def clean_content(reply: Mapping[str, Any]) -> None:
    """Leave in a chat reply's content only what Hy-Memory expects there: the answer, as one text."""
    message = _choice(reply).get("message")
    if not isinstance(message, dict):
        return
    content = message.get("content")
    if isinstance(content, list):
        texts = (p.get("text") for p in map(_mapping, content) if p.get("type") in ("text", "output_text"))
        content = "".join(text for text in texts if isinstance(text, str))
    if isinstance(content, str):
        parts = split_reasoning(content)
        # Reasoning that never came to an answer stays, as the sign that it was cut.
        cut = parts.unfinished and not parts.answer
        message["content"] = content if cut else _whole_characters(parts.answer)
        if parts.reasoning:
            message["reasoning_content"] = parts.reasoning


def has_reasoned(reply: Mapping[str, Any]) -> bool:
    """Of a cleaned reply. Ollama and llama.cpp show their reasoning, and count no tokens for it."""
    message = _mapping(_choice(reply).get("message"))
    shown = (str(message.get(key) or "").strip() for key in ("reasoning", "reasoning_content"))
    return tokens_of(reply).reasoning > 0 or any(shown)


def read_answer(reply: Mapping[str, Any], stage: str) -> Answer:
    choice = _choice(reply)
    message = _mapping(choice.get("message"))
    content = message.get("content")
    parts = split_reasoning(content if isinstance(content, str) else "")
    text = parts.answer.strip()
    if choice.get("error"):
        return Answer.BROKEN
    if ending := _ENDINGS.get(str(choice.get("finish_reason")).lower()):
        return ending
    if parts.unfinished and not text:
        return Answer.CUT
    if not text and message.get("refusal"):
        return Answer.REFUSED
    if not text:
        return Answer.EMPTY if tokens_of(reply) != Tokens() else Answer.ABSENT
    return _read_json(text) if stage in JSON_STAGES else Answer.WHOLE


def _choice(reply: Mapping[str, Any]) -> Mapping[str, Any]:
    choices = reply.get("choices")
    return _mapping(choices[0] if isinstance(choices, list) and choices else None)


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
    # Base64 holds three bytes in four characters, and a float takes four bytes.
    return [len(v.rstrip("=")) * 3 // 16 if isinstance(v, str) else len(v) for v in _vectors(reply)]


def has_blank_vector(reply: Mapping[str, Any]) -> bool:
    """Chroma stores a vector of zeros, and no search finds it."""
    return not all(v.strip("A=") if isinstance(v, str) else any(v) for v in _vectors(reply))


def _vectors(reply: Mapping[str, Any]) -> list[str | list[Any]]:
    data = reply.get("data")
    found = [_mapping(item).get("embedding") for item in data] if isinstance(data, list) else []
    return [vector if isinstance(vector, str | list) else [] for vector in found]


def _mapping(value: Any) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}
