"""What one answer was worth, by the rules with which the fleet judges a real write."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from fleetmem.node.meter.answers import Answer, Tokens, read_answer, tokens_of
from fleetmem.node.meter.reasoning import split_reasoning
from fleetmem.runner.answers import FACT_LISTS, read_extraction
from fleetmem.runner.errors import FaultError


class Quality(Enum):
    VALID = auto()
    INVALID = auto()
    CUT = auto()


@dataclass(frozen=True)
class ScoredCall:
    quality: Quality
    memories: int
    tokens: Tokens
    seconds: float


@dataclass(frozen=True)
class FailedCall:
    reason: str  # never the gateway's own words, which can quote a key


def score_reply(reply: Mapping[str, Any], seconds: float) -> ScoredCall | FailedCall:
    """Of a reply that the meter has cleaned."""
    try:
        message = reply["choices"][0]["message"]
        content = str(message.get("content") or "")
    except (KeyError, IndexError, TypeError, AttributeError):
        return FailedCall("the reply is not a chat completion")
    tokens = _tokens(reply, message, content)
    answer = read_answer(reply, "extract")
    if answer is Answer.BROKEN:
        return FailedCall(f"the answer was {answer.value}")
    if answer is not Answer.WHOLE:
        return ScoredCall(Quality.CUT if answer is Answer.CUT else Quality.INVALID, 0, tokens, seconds)
    try:
        extracted = read_extraction(content)
    except FaultError:
        return ScoredCall(Quality.INVALID, 0, tokens, seconds)
    return ScoredCall(
        Quality.VALID, sum(len(extracted.get(key) or ()) for key in FACT_LISTS), tokens, seconds
    )


def _tokens(reply: Mapping[str, Any], message: Mapping[str, Any], content: str) -> Tokens:
    """Where a gateway shows the reasoning but does not count it, it gets its share of the characters."""
    counted = tokens_of(reply)
    thought = len(str(message.get("reasoning_content") or message.get("reasoning") or "").strip())
    if counted.reasoning or not thought:
        return counted
    share = thought / (thought + len(split_reasoning(content).answer))
    return Tokens(counted.input, counted.output, max(round(counted.output * share), 1))
