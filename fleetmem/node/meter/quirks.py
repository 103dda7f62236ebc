"""Mends a request for a gateway that refuses the usual form."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from fleetmem.protocol.spec import ThinkingStyle

_SMALLEST_CAP = 256
_CAP_WORDS = re.compile(
    r"max_?(completion_?|output_?|new_?)?tokens|(completion|output) tokens|context (length|window)"
    r"|request too large"
)
_PROMPT_WORDS = re.compile(r"context|request too large|\b(inputs?|prompt)`? (tokens|length)")
_SYNONYMS = {"dimensions": "dimension|matryoshka"}
_UNSUPPORTED = re.compile(r"unsupported|not supported|unrecognized|unknown (parameter|field)|instead")


@dataclass(frozen=True)
class Quirks:
    cap_field: str = "max_tokens"
    cap_limit: int | None = None
    limit_is_the_prompts: bool = False  # the prompt left no more room, so the limit is not the model's
    omitted: frozenset[str] = frozenset()

    def cap(self, wanted: int) -> int:
        return min(wanted, self.cap_limit or wanted)

    def shape(self, request: Mapping[str, Any], cap: int | None) -> dict[str, Any]:
        dropped = {"max_tokens", "max_completion_tokens", *self.omitted}
        shaped = {key: value for key, value in request.items() if key not in dropped}
        return shaped if cap is None else shaped | {self.cap_field: self.cap(cap)}


def learn(quirks: Quirks, sent: Mapping[str, Any], complaint: str) -> Quirks | None:
    """The quirks that answer a 400, or None if it is about something else."""
    complaint = complaint.lower()
    for optional in ("dimensions", "temperature", "encoding_format"):
        if optional in sent and re.search(_SYNONYMS.get(optional, optional), complaint):
            return replace(quirks, omitted=quirks.omitted | {optional})
    if "max_tokens" in sent and "max_tokens" in complaint and _UNSUPPORTED.search(complaint):
        return replace(quirks, cap_field="max_completion_tokens")
    cap = sent.get(quirks.cap_field)
    if cap is None or not _CAP_WORDS.search(complaint):
        return None
    named = (int(number.replace(",", "")) for number in re.findall(r"\d{1,3}(?:,\d{3})+|\d{1,9}", complaint))
    about_context = bool(_PROMPT_WORDS.search(complaint))
    # Below 1,000, a number in the complaint is more likely its status code than a limit.
    limit = cap // 2 if about_context else max((n for n in named if 1000 <= n < cap), default=cap // 2)
    if limit < _SMALLEST_CAP:
        return None
    return replace(quirks, cap_limit=limit, limit_is_the_prompts=about_context)


def with_thinking(request: Mapping[str, Any], thinking: bool | None, style: ThinkingStyle) -> dict[str, Any]:
    if thinking is None:
        return dict(request)
    switched = dict(request)
    match style:
        case ThinkingStyle.THINKING:
            switched["thinking"] = {"type": "enabled" if thinking else "disabled"}
        case ThinkingStyle.REASONING_EFFORT:
            own = request.get("reasoning_effort")
            switched["reasoning_effort"] = (
                "none" if not thinking else "medium" if own in (None, "none") else own
            )
        case ThinkingStyle.CHAT_TEMPLATE:
            # Qwen's and Gemma's templates read the first, DeepSeek's the second.
            switches = {"enable_thinking": thinking, "thinking": thinking}
            switched["chat_template_kwargs"] = {**(request.get("chat_template_kwargs") or {}), **switches}
        case ThinkingStyle.REASONING:  # an effort or a budget would switch it on again
            own = request.get("reasoning") if thinking else None
            switched["reasoning"] = {**(own or {}), "enabled": thinking}
    if "kimi" in str(request.get("model")).lower():  # these take one temperature for each setting
        switched["temperature"] = 1.0 if thinking else 0.6
    return switched
