"""Makes texts fit the embedder, whose limits nobody knows until it refuses them."""

import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from fleetmem.node.meter.answers import Failure, embedding_widths, tokens_of
from fleetmem.node.meter.endpoint import Reply

Send = Callable[[Mapping[str, Any]], Awaitable[Reply | Failure]]

_LONGEST_RETRIED = 16_000  # characters. Hy-Memory 2.x sends no more, and 1.x sends a whole conversation.
_SHORTEST_RETRIED = 200
logger = logging.getLogger(__name__)


async def send_fitted(send: Send, request: Mapping[str, Any]) -> Reply | Failure:
    """A batch is split, and one text is shortened. Only its vector is: the bank gets the whole text."""
    result, texts = await send(request), request.get("input")
    if isinstance(result, Reply) or not result.too_large or not isinstance(texts, list) or not texts:
        return result
    if len(texts) > 1:
        return await _in_halves(send, request, texts)
    [text] = texts
    kept = min(len(text) * 2 // 3, _LONGEST_RETRIED)
    while isinstance(result, Failure) and result.too_large and kept >= _SHORTEST_RETRIED:
        result = await send({**request, "input": [text[:kept]]})
        if isinstance(result, Reply):
            logger.warning("the embedder took only the first %d of a text's %d characters", kept, len(text))
        kept = kept * 2 // 3
    return result


async def _in_halves(send: Send, request: Mapping[str, Any], texts: list[Any]) -> Reply | Failure:
    items: list[dict[str, Any]] = []
    tokens = 0
    for half in (texts[: len(texts) // 2], texts[len(texts) // 2 :]):
        result = await send_fitted(send, {**request, "input": half})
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
