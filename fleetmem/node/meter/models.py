"""Calls the LLM and the embedder for the runner, and passes on only whole answers of the right width."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, Protocol

import aiohttp

from fleetmem.node.meter.answers import (
    Answer,
    Blame,
    Failure,
    Tokens,
    embedding_widths,
    has_blank_vector,
    has_reasoned,
    read_answer,
    tokens_of,
)
from fleetmem.node.meter.connection import ReadSecret
from fleetmem.node.meter.context import ContextCheck, Messages, usual_prompt, without_memories
from fleetmem.node.meter.endpoint import Endpoint, Reply
from fleetmem.node.meter.fitting import EmbedderLimits, send_fitted
from fleetmem.node.meter.quirks import with_thinking
from fleetmem.node.meter.trace import Purpose, Trace
from fleetmem.protocol.events import CapHit
from fleetmem.protocol.report import Outage
from fleetmem.protocol.spec import SidecarSpec

EMBED = "embed"
DEEP_LOOK, DEEP_LOOK_EMBED = "deep_look", "deep_look_embed"
_PROBED = ["probe"]
# A failed write is simply tried again; a failed digest would wait for the next night.
_DIGEST_PAUSES = (1.0, 3.0)
_OUTAGE_PAUSES = (1.0, 3.0, 6.0)  # these outlast a rate limit that names no pause
_RETRY_TAKES = 15.0  # from when a write is due until it has made its call
_TRIAL_CAP = 16  # only the count of a trial's prompt is read
_OWNERS = {
    "fleetmem": "fleetmem's max_output_tokens",
    "model": "the model's own limit",
    "gateway": "the gateway's own cap",
}


class Observer(Protocol):
    def counted(self, agent: str | None, stage: str, tokens: Tokens, *, cut: bool = False) -> None: ...
    def cap_hit(self, hit: CapHit) -> None: ...
    def saw(self, stage: str, asked: str, named: str | None, width: int | None = None) -> None: ...


class Models:
    def __init__(
        self, session: aiohttp.ClientSession, spec: SidecarSpec, secret: ReadSecret, observer: Observer
    ) -> None:
        self.spec = spec
        self._observer = observer
        self.llm = Endpoint(session, spec, "llm", secret)
        self.embedder = Endpoint(session, spec, "embedder", secret)
        self._limits = EmbedderLimits()
        self._retried_by: dict[Endpoint, float] = {}
        self._context = ContextCheck(spec.llm.base_url)
        self._thinks_anyway: dict[str, bool] = {}

    @property
    def outage(self) -> Outage | None:
        return self.llm.outage or self._context.outage or self.embedder.outage

    @property
    def thinks_anyway(self) -> tuple[str, ...]:
        """The keys of `thinking` that are false, though the latest answer under them held reasoning."""
        return tuple(key for key, reasoned in self._thinks_anyway.items() if reasoned)

    async def chat(self, request: Mapping[str, Any], stage: str, trace: Trace | None) -> Reply | Failure:
        cap = request.get("max_completion_tokens") or request.get("max_tokens")
        if trace is None:  # a search or a status check: small, and nothing is stored from it
            result = await self.llm.send(request, cap)
            if isinstance(result, Reply):
                self._count(request, result, stage, None)
            return result
        llm = self.spec.llm
        key = "digest" if trace.purpose is Purpose.DIGEST else "write"
        thinking = getattr(llm.thinking, key)
        if failure := await self._context.before(request["messages"], partial(self._prompt_tokens, trace)):
            return failure
        switched = with_thinking(request, thinking, llm.thinking.style)
        result = await self._whole_answer(switched, max(cap or 0, llm.min_output_tokens), stage, trace)
        if isinstance(result, Reply):
            self._thinks_anyway[key] = thinking is False and has_reasoned(result.json)
        return result

    async def check_prompt(
        self, messages: Messages, reply: Mapping[str, Any], trace: Trace
    ) -> Failure | None:
        """A failure if the server did not read the whole prompt, or if that cannot be told yet."""
        return await self._context.after(
            messages, tokens_of(reply).input, partial(self._prompt_tokens, trace)
        )

    def cuts(self, messages: Messages) -> bool:
        return self._context.cuts(messages)

    async def try_usual_prompt(self) -> Failure | None:
        """Whether the model's context holds a prompt as long as an extraction's."""
        messages, count_tokens = usual_prompt(), partial(self._prompt_tokens, Trace(Purpose.DIGEST, None))
        count = await count_tokens(messages)
        return (
            count if isinstance(count, Failure) else await self._context.after(messages, count, count_tokens)
        )

    async def embed(self, request: Mapping[str, Any], trace: Trace | None) -> Reply | Failure:
        before = self.embedder.outage
        result = await send_fitted(
            lambda part: self._send(self.embedder, part, None, trace), request, self._limits
        )
        if isinstance(result, Failure):
            return result
        self._book(EMBED, result, trace)
        if failure := await self._fault_in_vectors(request, result):
            self.embedder.note_outage(failure, before)
        return failure or result

    async def _fault_in_vectors(self, request: Mapping[str, Any], reply: Reply) -> Failure | None:
        widths, texts = embedding_widths(reply.json), request.get("input")
        if len(widths) != (len(texts) if isinstance(texts, list) else 1) or 0 in widths:
            return Failure(Blame.UNCLEAR, "the embedder did not return a vector for every text")
        # A text with no known word in it may fairly get zeros.
        if has_blank_vector(reply.json) and (texts == _PROBED or await self.probe(EMBED)):
            return Failure(Blame.OUTAGE, "the embedder returns vectors of zeros")
        dims = self.spec.embedder.dims
        width = next((width for width in widths if width != dims), dims)
        self._observer.saw(EMBED, str(request.get("model")), _named(reply), width)
        reason = f"the embedder returns {width} dimensions, and the bank takes {dims}"
        return None if width == dims else Failure(Blame.OUTAGE, reason)

    async def probe(self, stage: str) -> Failure | None:
        """The smallest call of a stage's kind, to tell a broken gateway from one that dislikes one write."""
        llm, embedder = self.spec.llm, self.spec.embedder
        if stage == EMBED:
            request = {"model": embedder.model, "input": _PROBED, "dimensions": embedder.dims}
            result = await self.embed(request, None)
        else:
            # With a write's own cap: a gateway may refuse it for the balance, and take a smaller one.
            request = self._own_request([{"role": "user", "content": "Say ok."}])
            result = await self.chat(request | {"max_tokens": llm.min_output_tokens}, "probe", None)
        if isinstance(result, Reply):
            return None
        if result.blame is Blame.REJECTED:
            self._endpoint(stage).note_outage(result)
        return result

    async def takes_similar(self, messages: Messages, trace: Trace) -> bool:
        """Whether the gateway answers a prompt like this one. A busy one may take only short prompts."""
        return not isinstance(await self._prompt_tokens(trace, without_memories(messages)), Failure)

    def expect_retry(self, stage: str, at: float) -> None:
        """A write will make this call again. A probe before it would take the one call that a rate limit admits."""
        endpoint = self._endpoint(stage)
        self._retried_by[endpoint] = max(at, time.monotonic() + endpoint.pause) + _RETRY_TAKES

    async def recheck(self) -> bool | None:
        """Whether what was failing works again; None if nothing was, or if a write will find out."""
        failing = [
            stage
            for stage, endpoint in ((EMBED, self.embedder), ("llm", self.llm))
            if endpoint.outage and time.monotonic() > self._retried_by.get(endpoint, 0.0)
        ]
        return not any([await self.probe(stage) for stage in failing]) if failing else None

    def _endpoint(self, stage: str) -> Endpoint:
        return self.embedder if stage == EMBED else self.llm

    def _own_request(self, messages: Messages) -> dict[str, Any]:
        llm = self.spec.llm
        return with_thinking(
            {"model": llm.model, "messages": messages}, llm.thinking.write, llm.thinking.style
        )

    async def _prompt_tokens(self, trace: Trace, messages: Messages) -> int | Failure:
        request, started = self._own_request(messages), time.monotonic()
        result = await self._send(self.llm, request, _TRIAL_CAP, trace)
        trace.retry_seconds += time.monotonic() - started
        if isinstance(result, Failure):
            return result
        self._count(request, result, "probe", trace)
        return tokens_of(result.json).input

    async def _whole_answer(
        self, request: Mapping[str, Any], cap: int, stage: str, trace: Trace
    ) -> Reply | Failure:
        hit: CapHit | None = None
        asked_again = False
        try:
            while True:
                started = time.monotonic()
                result = await self._send(self.llm, request, cap, trace)
                if isinstance(result, Failure):
                    trace.failed_prompt = None if result.fix else request["messages"]
                    return result
                answer = read_answer(result.json, stage)
                self._count(request, result, stage, trace, cut=answer is Answer.CUT)
                if answer is Answer.WHOLE:
                    hit = hit and hit.model_copy(update={"recovered": True})
                    return result
                trace.retry_seconds += time.monotonic() - started
                # A model that saw a part of its prompt often answers nonsense, which is not the write's fault.
                if failure := await self.check_prompt(request["messages"], result.json, trace):
                    return failure
                if answer is Answer.CUT:
                    hit = _cap_hit(result, cap, stage, trace.agent)
                    if cap >= self.spec.llm.max_output_tokens or result.cap != cap:
                        reason = f"the {stage} answer was cut at {hit.cap} tokens by {_OWNERS[hit.owner]}"
                        return Failure(Blame.ANSWER, reason)
                    cap = min(cap * 2, self.spec.llm.max_output_tokens)
                elif asked_again:
                    return Failure(answer.blame, f"the {stage} answer was {answer.value}")
                else:
                    asked_again = True
        finally:
            if hit:
                self._observer.cap_hit(hit)

    async def _send(
        self, endpoint: Endpoint, request: Mapping[str, Any], cap: int | None, trace: Trace | None
    ) -> Reply | Failure:
        result = await endpoint.send(request, cap)
        if isinstance(result, Reply) or trace is None or trace.purpose is not Purpose.DIGEST:
            return result
        for pause in _OUTAGE_PAUSES if result.blame is Blame.OUTAGE else _DIGEST_PAUSES:
            if isinstance(result, Reply) or result.blame is Blame.REJECTED:
                break
            await asyncio.sleep(min(max(pause, endpoint.pause), 60.0))
            result = await endpoint.send(request, cap)
        return result

    def _count(
        self, request: Mapping[str, Any], reply: Reply, stage: str, trace: Trace | None, *, cut: bool = False
    ) -> None:
        self._book(stage, reply, trace, cut=cut)
        self._observer.saw(stage, str(request.get("model")), _named(reply))

    def _book(self, stage: str, reply: Reply, trace: Trace | None, *, cut: bool = False) -> None:
        if trace:
            trace.calls.append((tokens_of(reply.json), stage == EMBED))
        if trace and trace.purpose is Purpose.DEEP_LOOK:
            stage = DEEP_LOOK_EMBED if stage == EMBED else DEEP_LOOK
        self._observer.counted(trace.agent if trace else None, stage, tokens_of(reply.json), cut=cut)


def _cap_hit(reply: Reply, wanted: int, stage: str, agent: str | None) -> CapHit:
    sent, spent = reply.cap or wanted, tokens_of(reply.json).output
    # Gateways count a little differently from their models, so only a clear shortfall is their own cap.
    stopped_early = 0 < spent < sent * 0.9
    owner: Literal["fleetmem", "gateway", "model"]
    owner = "gateway" if stopped_early else "model" if sent < wanted else "fleetmem"
    return CapHit(
        agent=agent, stage=stage, cap=spent if stopped_early else sent, recovered=False, owner=owner
    )


def _named(reply: Reply) -> str | None:
    name = reply.json.get("model")
    return name[:200] if isinstance(name, str) and name else None
