"""One attempt at one write: run it, judge it, and then commit it or undo it."""

import base64
import logging
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.delivery.verdict import (
    AttemptResult,
    Decision,
    Verdict,
    faulty_stages,
    final_state,
    judge,
    work_done,
)
from fleetmem.node.journal.answers import Owner
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.effects import Effects, layout_of
from fleetmem.node.journal.entries import Entry, Redaction, fingerprints_of
from fleetmem.node.journal.imports import Portion
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.answers import Blame
from fleetmem.node.meter.models import EMBED
from fleetmem.node.meter.readings import cost_of
from fleetmem.node.meter.reuse import Reuse
from fleetmem.node.meter.server import Meter
from fleetmem.node.meter.trace import Purpose, Trace
from fleetmem.node.redaction.redactor import Redactor, ScannerError
from fleetmem.node.redaction.texts import body_without
from fleetmem.node.supervisor.runner_process import RunnerError, RunnerProcess
from fleetmem.protocol.events import Work, WriteFinished
from fleetmem.protocol.memories import Attempt
from fleetmem.protocol.spec import CANARY_USER, HostSpec
from fleetmem.protocol.writes import WriteKind, WriteState

_ATTEMPT_TIMEOUT = 3600.0  # beyond what the meter's own timeouts add up to
_SETTLE_TIMEOUT = 300.0
logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Delivered:
    verdict: Verdict
    result: AttemptResult | None = None
    trace: Trace | None = None


class WithdrawnError(Exception):
    """The write left the queue while it was being scanned."""


def attempt_request(entry: Entry, body: dict[str, Any], attempt_id: str) -> dict[str, Any]:
    return {
        "attempt_id": attempt_id,
        "kind": entry.kind,
        "user_id": entry.user_id,
        "body": body,
        "memory_id": entry.memory_id,
        "query": {key: body[key] for key in ("kind", "variant") if key in body},
        "target": entry.target.model_dump() if entry.target else None,
    }


class Delivery:
    """If a step raises, the write stays `delivering`, and `settle` later asks the runner what became of it."""

    def __init__(
        self,
        entry: Entry,
        spec: HostSpec,
        runner: RunnerProcess,
        journal: Journal,
        meter: Meter,
        catalog: Catalog,
        redactor: Redactor,
    ) -> None:
        self._redactor = redactor
        self._entry = entry
        self._spec = spec
        self._runner = runner
        self._queue = journal.queue
        self._answers = journal.answers
        self._attempt_id = entry.attempt_id if entry.state is WriteState.DELIVERING else None
        self.owner = Owner(entry.id, entry.user_id, write_id=entry.id)
        self.reuse: Reuse | None = None
        self._meter = meter
        self._started = time.time()
        self._catalog = catalog
        agent = spec.agent_in(entry.user_id, entry.agent_id)
        self.agent = agent.name if agent else None

    async def attempt(self, stalled_long: Callable[[], bool]) -> Delivered:
        entry, sidecar, attempt_id = self._entry, self._spec.sidecar, uuid.uuid4().hex
        try:
            body = await self._redacted(self._queue.body(entry))
        except ScannerError as error:
            return Delivered(Verdict(Decision.WAIT, str(error)))
        request = attempt_request(entry, body, attempt_id)
        if not self._queue.begin(entry, attempt_id):
            raise WithdrawnError
        self._attempt_id = attempt_id
        await self._meter.finish_calls(entry.id)
        started = time.monotonic()
        purpose = Purpose.DEEP_LOOK if entry.user_id == CANARY_USER else Purpose.WRITE
        reuse = self.reuse = Reuse(self._answers, self.owner, sidecar, body)
        timeout = max(_ATTEMPT_TIMEOUT, 6 * sidecar.timeout("llm"))
        with self._meter.tracing(attempt_id, purpose, self.agent, reuse) as trace:
            answer = await self._runner.call("POST", "attempts", request, timeout=timeout)
        seconds = time.monotonic() - started - trace.retry_seconds + reuse.saved_seconds
        result = AttemptResult.model_validate(answer)
        deletions = self._queue.deletions_since(entry)
        verdict = judge(
            entry, result, trace, deletions, sidecar.mode, gateway_works=await self._gateway_works(trace)
        )
        if verdict.decision is Decision.STALL and stalled_long() and await self._text_is_at_fault(trace):
            verdict = Verdict(Decision.GIVE_UP, verdict.reason)
        if verdict.decision is not Decision.COMMIT:
            # If nothing else explains the failure, any of the answers may.
            for stage in faulty_stages(result.faults) or (() if trace.failure or result.outage else (None,)):
                reuse.discard(stage)
            await self._conclude(attempt_id, "undo")
            # A scan may have read what the attempt stored before it was undone.
            await self._catalog.refresh(self._runner, result.touched, erasing=False)
            return Delivered(verdict, result, trace)
        await self._conclude(attempt_id, "commit")
        deletes = entry.kind in (WriteKind.DELETE, WriteKind.DELETE_ALL)
        await self._catalog.refresh(self._runner, result.touched, erasing=deletes)
        work = Work.UNEXTRACTED if entry.kind is WriteKind.IMPORT else work_done(result, trace)
        timed = WriteFinished(
            agent=self.agent,
            work=work,
            seconds=seconds,
            models_key=sidecar.models_key,
            baseless=result.baseless,
        )
        await self._finish(result, None if entry.replay or entry.user_id == CANARY_USER else timed)
        if deletes:
            await self._catalog.note_deletes_followed()
        return Delivered(verdict, result, trace)

    async def settle(self) -> Delivered:
        """After a crash: the runner's ledger alone says whether the attempt happened."""
        attempt_id = str(self._attempt_id)
        found = await self._runner.call("GET", f"attempts/{attempt_id}", timeout=_SETTLE_TIMEOUT)
        if found["state"] != "committed":
            await self._conclude(attempt_id, "undo")
            self._catalog.scan_again()
            return Delivered(Verdict(Decision.CRASH, "its delivery was interrupted"))
        self._catalog.scan_again()
        result = AttemptResult.model_validate(found["result"])
        await self._finish(result, None)
        return Delivered(Verdict(Decision.COMMIT), result)

    async def abandon(self, reason: str) -> Delivered:
        """After an unexpected error: the write is parked, unless the runner has committed it."""
        try:
            if self._attempt_id and (settled := await self.settle()).verdict.decision is Decision.COMMIT:
                return settled
        except (RunnerError, JournalError):
            raise
        except Exception:
            logger.exception("cannot settle write %s", self._entry.id)
            reason += ". It may be stored all the same"
        return Delivered(Verdict(Decision.PARK, reason))

    def account_of(self, delivered: Delivered) -> Attempt:
        calls = delivered.trace.calls if delivered.trace else []
        costs = [cost_of(tokens, self._spec.sidecar, embeds=embeds) for tokens, embeds in calls]
        return Attempt(
            at=self._started,
            seconds=time.time() - self._started,
            outcome="committed" if delivered.verdict.decision is Decision.COMMIT else "undone",
            reason=delivered.verdict.reason or None,
            input_tokens=sum(tokens.input for tokens, _ in calls),
            output_tokens=sum(tokens.output for tokens, _ in calls),
            cost=sum(filter(None, costs)) if any(cost is not None for cost in costs) else None,
        )

    async def _redacted(self, body: dict[str, Any]) -> dict[str, Any]:
        """The gate has scanned most writes. It has not seen imports, nor what came before `redact` was set."""
        if self._redactor.is_on and (found := await self._redactor.secrets_in(body)):
            redaction, body = Redaction(len(found), fingerprints_of(body)), body_without(body, found)
            self._queue.redact(self._entry, body, redaction)
        return body

    async def _gateway_works(self, trace: Trace) -> bool:
        if trace.failure is None or trace.failure.blame not in (Blame.UNCLEAR, Blame.REJECTED):
            return True
        return await self._meter.models.probe(str(trace.failed_stage)) is None

    async def _text_is_at_fault(self, trace: Trace) -> bool:
        if trace.failed_stage == EMBED:  # the probe was a text like any other
            return True
        prompt = trace.failed_prompt
        return prompt is not None and await self._meter.models.takes_similar(prompt, trace)

    async def _conclude(self, attempt_id: str, how: str) -> None:
        await self._runner.call("POST", f"attempts/{attempt_id}/{how}", {}, timeout=_SETTLE_TIMEOUT)

    async def _finish(self, result: AttemptResult, timed: WriteFinished | None) -> None:
        state = final_state(self._entry, result, self._spec.sidecar.mode)
        portion = Portion(result.placed, result.put_off) if self._entry.kind is WriteKind.IMPORT else None
        effects = await self._effects(result)
        self._queue.finish(self._entry, state, result.made, result.target, timed, portion, effects)

    async def _effects(self, result: AttemptResult) -> Effects | None:
        """Read after the commit, also after a crash: until this write has ended, its user has no other."""
        entry, body = self._entry, b""
        user_id = result.target.user_id if result.target else entry.user_id
        if user_id is None or user_id == CANARY_USER:
            return None
        if entry.kind is not WriteKind.DELETE_ALL:
            if not result.keys:
                return None
            request = {"keys": result.keys}
            reply = await self._runner.call("POST", "effects/read", request, timeout=_SETTLE_TIMEOUT)
            body = base64.b64decode(reply["effects"])
        return Effects(user_id, entry.received_at, layout_of(self._spec.sidecar), body, entry.id)
