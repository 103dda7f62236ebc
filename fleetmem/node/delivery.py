"""One attempt at one write: run it, judge it, and then commit it or undo it."""

import time
import uuid
from dataclasses import dataclass

from fleetmem.node.journal.entries import Entry
from fleetmem.node.journal.imports import Portion
from fleetmem.node.journal.queue import Queue
from fleetmem.node.meter.answers import Blame
from fleetmem.node.meter.server import Meter
from fleetmem.node.meter.trace import Purpose, Trace
from fleetmem.node.runner_process import RunnerProcess
from fleetmem.node.verdict import AttemptResult, Ruling, Verdict, final_state, judge, work_done
from fleetmem.protocol.events import Work, WriteFinished
from fleetmem.protocol.spec import CANARY_USER, HostSpec
from fleetmem.protocol.writes import WriteKind

_ATTEMPT_PATIENCE = 3600.0  # beyond what the meter's own timeouts add up to
_SETTLE_PATIENCE = 300.0


@dataclass(frozen=True)
class Delivered:
    verdict: Verdict
    result: AttemptResult | None = None
    trace: Trace | None = None


class Delivery:
    """If a step raises, the write stays `delivering`, and `settle` later asks the runner what became of it."""

    def __init__(
        self, entry: Entry, spec: HostSpec, runner: RunnerProcess, queue: Queue, meter: Meter
    ) -> None:
        self._entry = entry
        self._spec = spec
        self._runner = runner
        self._queue = queue
        self._meter = meter
        agent = spec.agent_in(entry.user_id, entry.agent_id)
        self.agent = agent.name if agent else None

    async def attempt(self) -> Delivered:
        entry, sidecar, attempt_id = self._entry, self._spec.sidecar, uuid.uuid4().hex
        body = self._queue.body(entry)
        request = {
            "attempt_id": attempt_id,
            "kind": entry.kind,
            "user_id": entry.user_id,
            "body": body,
            "memory_id": entry.memory_id,
            "query": {key: body[key] for key in ("kind", "variant") if key in body},
            "target": entry.target.model_dump() if entry.target else None,
        }
        self._queue.begin(entry, attempt_id)
        started = time.monotonic()
        purpose = Purpose.DEEP_LOOK if entry.user_id == CANARY_USER else Purpose.WRITE
        with self._meter.tracing(attempt_id, purpose, self.agent) as trace:
            answer = await self._runner.call("POST", "attempts", request, timeout=_ATTEMPT_PATIENCE)
        seconds = time.monotonic() - started - trace.retry_seconds
        result = AttemptResult.model_validate(answer)
        deletions = self._queue.deletions_since(entry)
        verdict = judge(
            entry, result, trace, deletions, sidecar.mode, gateway_works=await self._gateway_works(trace)
        )
        if verdict.ruling is not Ruling.COMMIT:
            await self._conclude(attempt_id, "undo")
            return Delivered(verdict, result, trace)
        await self._conclude(attempt_id, "commit")
        work = Work.UNEXTRACTED if entry.kind is WriteKind.IMPORT else work_done(result, trace)
        timed = WriteFinished(
            agent=self.agent,
            work=work,
            seconds=seconds,
            models_key=sidecar.models_key,
            baseless=result.baseless,
        )
        self._finish(result, None if entry.replay or entry.user_id == CANARY_USER else timed)
        return Delivered(verdict, result, trace)

    async def settle(self) -> Delivered:
        """After a crash: the runner's ledger alone says whether the attempt happened."""
        attempt_id = str(self._entry.attempt_id)
        found = await self._runner.call("GET", f"attempts/{attempt_id}", timeout=_SETTLE_PATIENCE)
        if found["state"] != "committed":
            await self._conclude(attempt_id, "undo")
            return Delivered(Verdict(Ruling.STALL, "its delivery was interrupted"))
        result = AttemptResult.model_validate(found["result"])
        self._finish(result, None)
        return Delivered(Verdict(Ruling.COMMIT), result)

    async def _gateway_works(self, trace: Trace) -> bool:
        if trace.failure is None or trace.failure.blame not in (Blame.UNCLEAR, Blame.REJECTED):
            return True
        return await self._meter.models.probe(str(trace.failed_stage)) is None

    async def _conclude(self, attempt_id: str, how: str) -> None:
        await self._runner.call("POST", f"attempts/{attempt_id}/{how}", {}, timeout=_SETTLE_PATIENCE)

    def _finish(self, result: AttemptResult, timed: WriteFinished | None) -> None:
        state = final_state(self._entry, result, self._spec.sidecar.mode)
        portion = Portion(result.placed, result.put_off) if self._entry.kind is WriteKind.IMPORT else None
        self._queue.finish(self._entry, state, result.made, result.target, timed, portion)
