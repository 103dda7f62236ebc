"""What each answer was worth, by the rules that judge a real write, and each configuration's score."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from fleetmem.bench.configurations import Configuration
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


CallResult = ScoredCall | FailedCall


def score_reply(reply: Mapping[str, Any], seconds: float) -> CallResult:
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
    memories = sum(len(extracted.get(key) or ()) for key in FACT_LISTS)
    return ScoredCall(Quality.VALID, memories, tokens, seconds)


def _tokens(reply: Mapping[str, Any], message: Mapping[str, Any], content: str) -> Tokens:
    """Where a gateway shows the reasoning but does not count it, it gets its share of the characters."""
    counted = tokens_of(reply)
    thought = len(str(message.get("reasoning_content") or message.get("reasoning") or "").strip())
    if counted.reasoning or not thought:
        return counted
    share = thought / (thought + len(split_reasoning(content).answer))
    return Tokens(counted.input, counted.output, max(round(counted.output * share), 1))


@dataclass(frozen=True, kw_only=True)
class Score:
    """Shares and means are over the calls that were answered. None is "not known"."""

    name: str
    model: str
    thinking: bool | None
    planned: int
    answered: int
    valid_json_share: float | None = None
    memories_per_conversation: float | None = None
    reasoning_share: float | None = None
    cap_hits: int | None = None
    median_seconds: float | None = None
    p95_seconds: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    cost_per_day: float | None = None
    ignores_thinking_switch: bool | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Measure:
    heading: str
    title: str
    value: Callable[[Score], float | None]
    form: str

    def text(self, score: Score) -> str | None:
        value = self.value(score)
        return None if value is None else format(value, self.form)


MEASURES = (
    Measure("VALID", "Valid JSON", lambda score: score.valid_json_share, ".0%"),
    Measure("MEMORIES", "Memories per conversation", lambda score: score.memories_per_conversation, ".2f"),
    Measure("REASONING", "Reasoning share of output", lambda score: score.reasoning_share, ".0%"),
    Measure("CAP HITS", "Cap hits", lambda score: score.cap_hits, "d"),
    Measure("SECONDS", "Median seconds", lambda score: score.median_seconds, ".2f"),
    Measure("COST/DAY", "Cost of extraction a day", lambda score: score.cost_per_day, ".4f"),
)


def score(
    configuration: Configuration, results: Sequence[CallResult], planned: int, per_day: float | None
) -> Score:
    trials = [result for result in results if isinstance(result, ScoredCall)]
    name, model, thinking = configuration.name, configuration.model, configuration.thinking
    notes = tuple(_gaps(results, planned))
    if not trials:
        return Score(name=name, model=model, thinking=thinking, planned=planned, answered=0, notes=notes)
    read, written = sum(t.tokens.input for t in trials), sum(t.tokens.output for t in trials)
    thinkers = sum(bool(trial.tokens.reasoning) for trial in trials)
    price = configuration.price if all(trial.tokens.input for trial in trials) else None
    cost = price.of(read, written) if price else None
    seconds = sorted(trial.seconds for trial in trials)
    return Score(
        name=name,
        model=model,
        thinking=thinking,
        planned=planned,
        answered=len(trials),
        valid_json_share=sum(trial.quality is Quality.VALID for trial in trials) / len(trials),
        memories_per_conversation=sum(trial.memories for trial in trials) / len(trials),
        reasoning_share=min(sum(t.tokens.reasoning for t in trials) / written, 1.0) if written else None,
        cap_hits=sum(trial.quality is Quality.CUT for trial in trials),
        median_seconds=statistics.median(seconds),
        p95_seconds=seconds[math.ceil(len(seconds) * 0.95) - 1],
        input_tokens=read,
        output_tokens=written,
        cost=cost,
        cost_per_day=None if cost is None or per_day is None else cost / len(trials) * per_day,
        ignores_thinking_switch=None if thinking is None else thinking != bool(thinkers),
        notes=(*notes, *_remarks(configuration, trials, thinkers)),
    )


def _gaps(results: Sequence[CallResult], planned: int) -> Iterator[str]:
    for reason, count in Counter(r.reason for r in results if isinstance(r, FailedCall)).items():
        yield f"{count} of {planned} calls failed: {reason}."
    if len(results) < planned:
        yield f"{planned - len(results)} of {planned} calls were left undone."


def _remarks(configuration: Configuration, trials: Sequence[ScoredCall], thinkers: int) -> Iterator[str]:
    if configuration.thinking is False and thinkers:
        yield f"ignores the thinking switch: it reasoned in {thinkers} of {len(trials)} answers with thinking off."
    if configuration.thinking and not thinkers:
        yield "ignores the thinking switch, or its gateway hides reasoning: none showed with thinking on."
    if not all(trial.tokens.input for trial in trials):
        yield "the gateway did not count the tokens of every call, so the cost is not known."
    elif configuration.price is None:
        yield "has no price, so the cost is not known."
