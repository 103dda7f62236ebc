"""Answers one call of the runner: with a kept answer if one fits, and otherwise from the model."""

import time
from collections.abc import Mapping
from typing import Any

from fleetmem.node.meter.answers import Failure, parse_reply, tokens_of
from fleetmem.node.meter.context import is_round
from fleetmem.node.meter.models import EMBED, Models
from fleetmem.node.meter.reuse import Reuse
from fleetmem.node.meter.trace import Trace


async def answer_call(
    models: Models, stage: str, request: Mapping[str, Any], trace: Trace | None, reuse: Reuse | None
) -> bytes | Failure:
    if reuse and (kept := reuse.find(stage, request)):
        return kept if stage == EMBED else await _checked(models, stage, request, kept, trace, reuse)
    if trace and stage != EMBED and (failure := trace.held_back()):
        return failure
    started, thrown_away = time.monotonic(), trace.retry_seconds if trace else 0.0
    reply = await (models.embed(request, trace) if stage == EMBED else models.chat(request, stage, trace))
    if isinstance(reply, Failure):
        return reply
    seconds = time.monotonic() - started - (trace.retry_seconds - thrown_away if trace else 0.0)
    if reuse:  # before the check, whose trial a rate limit or a crash may interrupt
        reuse.keep(stage, request, reply.raw, seconds)
    return reply.raw if stage == EMBED else await _checked(models, stage, request, reply.raw, trace, reuse)


async def _checked(
    models: Models,
    stage: str,
    request: Mapping[str, Any],
    answer: bytes,
    trace: Trace | None,
    reuse: Reuse | None,
) -> bytes | Failure:
    """The answer, if the model had read all of its prompt."""
    reply = parse_reply(answer)
    failure = await models.check_prompt(request["messages"], reply, trace) if trace else None
    # With no verdict yet, a likely cut goes too: the context may be raised before the next trial.
    if failure and reuse and (models.cuts(request["messages"]) or is_round(tokens_of(reply).input)):
        reuse.discard(stage)
    return failure or answer
