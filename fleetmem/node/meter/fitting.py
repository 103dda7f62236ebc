"""Makes texts fit the embedder, whose limits nobody knows until it refuses them."""

import json
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from fleetmem.node.meter.answers import Failure, embedding_widths, tokens_of
from fleetmem.node.meter.endpoint import Reply

Send = Callable[[Mapping[str, Any]], Awaitable[Reply | Failure]]

_LONGEST_RETRIED = 16_000  # characters. Hy-Memory 2.x sends no more, and 1.x sends a whole conversation.
_SHORTEST_RETRIED = 200
_REMEMBERED = 3600.0  # seconds. Then one whole text is tried again, in case the limit was raised.
logger = logging.getLogger(__name__)


@dataclass
class _Limit:
    """Lies between the two sizes."""

    taken: int = 0
    refused: int = 0
    refused_until: float = 0.0

    def rules_out(self, size: int) -> bool:
        return size >= self.refused and time.monotonic() < self.refused_until

    def note(self, taken: int, refused: int) -> None:
        self.taken, self.refused, self.refused_until = taken, refused, time.monotonic() + _REMEMBERED


@dataclass
class EmbedderLimits:
    """What one embedder has refused. Behind a gateway that retries, each refusal can take many seconds."""

    batch: _Limit = field(default_factory=_Limit)
    _lengths: defaultdict[int, _Limit] = field(default_factory=lambda: defaultdict(_Limit))

    def length(self, text: str) -> _Limit:
        """The real limit is in tokens. Scripts whose characters take more bytes also take more tokens."""
        return self._lengths[round(len(text.encode(errors="replace")) / max(len(text), 1))]

    def kept(self, text: str) -> int:
        limit = self.length(text)
        return limit.taken if limit.rules_out(len(text)) else len(text)


async def send_fitted(send: Send, request: Mapping[str, Any], limits: EmbedderLimits) -> Reply | Failure:
    """A batch is split, and one text is shortened. Only its vector is: the bank gets the whole text."""
    texts = request.get("input")
    if not isinstance(texts, list) or not texts or not all(isinstance(text, str) for text in texts):
        return await send(request)
    if len(texts) == 1:
        return await _shortened(send, request, texts[0], limits)
    if limits.batch.rules_out(len(texts)) or any(limits.kept(text) < len(text) for text in texts):
        return await _in_halves(send, request, texts, limits)
    result = await send(request)
    if isinstance(result, Reply) or not result.too_large:
        return result
    result = await _in_halves(send, request, texts, limits)
    was_the_count = isinstance(result, Reply) and all(limits.kept(text) == len(text) for text in texts)
    if was_the_count and not limits.batch.rules_out(len(texts)):
        limits.batch.note(len(texts) // 2, len(texts))
    return result


async def _shortened(
    send: Send, request: Mapping[str, Any], text: str, limits: EmbedderLimits
) -> Reply | Failure:
    limit, kept, refused = limits.length(text), limits.kept(text), None
    while isinstance(result := await send({**request, "input": [text[:kept]]}), Failure):
        refused = kept
        kept = limit.taken if 0 < limit.taken < kept else min(kept * 2 // 3, _LONGEST_RETRIED)
        if not result.too_large or kept < _SHORTEST_RETRIED:
            return result
    if refused:
        limit.note(kept, refused)
    elif kept >= limit.refused:  # the limit has been raised
        limit.taken = 0
    if kept < len(text):
        logger.warning("the embedder took only the first %d of a text's %d characters", kept, len(text))
    return result


async def _in_halves(
    send: Send, request: Mapping[str, Any], texts: list[str], limits: EmbedderLimits
) -> Reply | Failure:
    items: list[dict[str, Any]] = []
    tokens = 0
    for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :]):
        result = await send_fitted(send, {**request, "input": half}, limits)
        if isinstance(result, Failure):
            return result
        widths = embedding_widths(result.json)
        if len(widths) != len(half) or 0 in widths:
            return Reply({}, b"{}", None)  # no vector can be matched to its text
        items += sorted(result.json["data"], key=lambda item: item.get("index") or 0)
        tokens += tokens_of(result.json).input
        whole = result.json | {
            "data": [item | {"index": index} for index, item in enumerate(items)],
            "usage": {"prompt_tokens": tokens, "total_tokens": tokens},
        }
    return Reply(whole, json.dumps(whole).encode(), None)
