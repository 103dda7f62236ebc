"""Finds out whether the server reads a whole prompt. Ollama cuts one to its context, and answers 200.

The only sign is `usage.prompt_tokens`, which some servers give without the tokens that they had cached. So a
low count is a suspicion, and trial prompts decide. They start with fresh random words, which no cache holds.
A server that cuts counts no more tokens for a longer prompt, whatever its tokenizer and the language.
"""

import random
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fleetmem.node.meter.answers import Blame, Failure
from fleetmem.protocol.report import Outage

Messages = Sequence[Mapping[str, Any]]
CountTokens = Callable[[Messages], Awaitable[int | Failure]]

FIX = (
    "Raise the model's context to 16384 tokens or more. For Ollama, set OLLAMA_CONTEXT_LENGTH "
    "(or the model's num_ctx) and restart it."
)
# With the space before it, each is one token in every common tokenizer.
_WORDS = "the and for are but not you all can had her was one our out day get has him his how new now old see"
_USUAL_PROMPT = 5500  # tokens of an extraction, once an agent has a history
_OPENING = 200  # characters
_FRESH_WORDS = 48
_SAME_COUNT = 8  # counts that differ by no more than this are the same
_SMALLEST_CONTEXT = 256  # a lower count is no sign of a cut, but of a server that does not count
_AMPLE_CONTEXT = 16_000  # a prompt that is cut above this is at fault itself
_PROOF_LASTS = 86400.0
_LONGEST_RECHECK = 300.0
_OUTAGE_LASTS = 600.0  # after the last prompt that was held up


def estimate(messages: Messages) -> int:
    """Tokens, roughly. By bytes, since a Chinese character is worth about three Latin letters."""
    return sum(len(str(message.get("content")).encode(errors="replace")) for message in messages) // 4


def is_low(count: int, expected: int) -> bool:
    return count < expected * 0.8


def is_round(count: int) -> bool:
    """Whether it looks like the size of a context."""
    return any((count + 2) % unit <= 5 for unit in (1000, 1024))


def usual_prompt() -> Messages:
    return [{"role": "user", "content": f"{_random_words(_USUAL_PROMPT)}\n\nSay ok."}]


def without_memories(messages: Messages) -> Messages:
    """A prompt of the same kind and size: the opening of its instructions, and random words for the rest."""
    opening = str(messages[0].get("content"))[:_OPENING]
    return [
        {"role": "user", "content": f"{opening}\n\n{_random_words(min(estimate(messages), _USUAL_PROMPT))}"}
    ]


def _random_words(count: int) -> str:
    return " ".join(random.SystemRandom().choices(_WORDS.split(), k=count))


def _lengthened(messages: Messages, words: int) -> Messages:
    first, *rest = messages
    return [{**first, "content": f"{_random_words(words)}\n\n{first.get('content')}"}, *rest]


@dataclass(frozen=True)
class _Cut:
    size: int  # the estimate of the prompt
    count: int  # the tokens that the server read of it
    since: float
    tried_at: float
    met_at: float

    @property
    def failure(self) -> Failure:
        reason = f"the server cut a prompt to {self.count} tokens, to fit its context (OLLAMA_CONTEXT_LENGTH)"
        return Failure(Blame.OUTAGE if self.count < _AMPLE_CONTEXT else Blame.ANSWER, reason, fix=FIX)

    def is_due(self, now: float) -> bool:
        """A trial is paid for, so they become rarer as the cut lasts."""
        return not 0 <= now - self.tried_at < min(max((now - self.since) / 4, 2.0), _LONGEST_RECHECK)


class ContextCheck:
    def __init__(self, base_url: str, clock: Callable[[], float] = time.time) -> None:
        self._base_url = base_url
        self._clock = clock
        self._cut: _Cut | None = None
        self._proved_size, self._proved_at = 0.0, 0.0
        self._innocent_counts: set[int] = set()
        # Of an unfinished trial, by the prompt's size and the words added: a rate limit must not restart it.
        self._trial_counts: dict[tuple[int, int], int] = {}

    @property
    def outage(self) -> Outage | None:
        cut = self._cut
        if not cut or cut.failure.blame is not Blame.OUTAGE or self._clock() - cut.met_at > _OUTAGE_LASTS:
            return None
        return Outage(base_url=self._base_url, since=cut.since, reason=cut.failure.reason, fix=FIX)

    def cuts(self, messages: Messages) -> bool:
        return self._cut is not None and estimate(messages) >= self._cut.size

    async def before(self, messages: Messages, count_tokens: CountTokens) -> Failure | None:
        """Holds back a prompt that is as long as one that was cut, until a trial shows that it fits."""
        cut, now = self._cut, self._clock()
        if cut is None or not self.cuts(messages):
            return None
        due = cut.is_due(now)
        self._cut = replace(cut, met_at=now, tried_at=now if due else cut.tried_at)
        if not due:
            return cut.failure
        count = await count_tokens(_lengthened(messages, _FRESH_WORDS))
        if isinstance(count, Failure):
            return count
        if abs(count - cut.count) <= _SAME_COUNT:
            self._cut = replace(cut, met_at=self._clock(), tried_at=self._clock())  # a trial can take minutes
            return cut.failure
        self._cut = None  # the context has changed, and the real call shows whether by enough
        return None

    async def after(self, messages: Messages, count: int, count_tokens: CountTokens) -> Failure | None:
        """Whether an answer must not be used, given the tokens that the server counted in its prompt."""
        size, now = estimate(messages), self._clock()
        proved = size <= self._proved_size and now - self._proved_at < _PROOF_LASTS
        suspect = (is_low(count, size) and not proved) or (
            is_round(count) and count not in self._innocent_counts
        )
        if not count or size < _SMALLEST_CONTEXT or not suspect:
            return None
        found = await self._try(messages, count, count_tokens)
        if isinstance(found, Failure) and found.blame is not Blame.REJECTED:
            return found
        self._trial_counts.clear()
        if isinstance(found, _Cut):
            self._proved_size = 0
            self._cut = replace(found, since=self._cut.since) if self._cut else found
            return found.failure
        # A server that refuses a longer prompt does not cut it.
        self._proved_size, self._proved_at = size if isinstance(found, Failure) else found, now
        self._innocent_counts.add(count)
        return None

    async def _try(self, messages: Messages, count: int, count_tokens: CountTokens) -> float | _Cut | Failure:
        """The size up to which prompts are read whole, if this one is."""
        size = estimate(messages)

        async def counted(prompt: Messages, words: int) -> int | Failure:
            key = (estimate(prompt), words)
            if key not in self._trial_counts:
                found = await count_tokens(_lengthened(prompt, words))
                if isinstance(found, Failure):
                    return found
                self._trial_counts[key] = found
            return self._trial_counts[key]

        fresh = await counted(messages, _FRESH_WORDS)
        if isinstance(fresh, Failure):
            return fresh
        if fresh < _SMALLEST_CONTEXT:
            return float("inf")
        if fresh > count + _SAME_COUNT:
            # The first count may have left cached tokens out. Half as much again also proves later prompts.
            longer = await counted(messages, _FRESH_WORDS + size // 2)
            if isinstance(longer, Failure):
                return longer
            if abs(longer - fresh) > _SAME_COUNT:
                return size * min(max(longer / fresh, 1.0), 1.5)
        short = await counted([{"role": "user", "content": "Say ok."}], _FRESH_WORDS)
        if isinstance(short, Failure):
            return short
        if short >= fresh - _SAME_COUNT:  # it gives one number for every prompt
            return float("inf")
        now = self._clock()
        return _Cut(size, fresh, since=now, tried_at=now, met_at=now)
