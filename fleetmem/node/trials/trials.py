"""Tries the embedder and the model when there is a reason to, and remembers what was found."""

import asyncio
import contextlib
import logging
import time
import uuid
from collections.abc import Callable
from typing import Any

from fleetmem.node.journal.database import JournalError
from fleetmem.node.meter.answers import Blame, Failure
from fleetmem.node.meter.trace import Purpose
from fleetmem.node.parts import NodeParts
from fleetmem.node.supervisor.runner_process import RunnerError
from fleetmem.node.trials import rules
from fleetmem.node.trials.canary import Canary
from fleetmem.protocol.report import Extractions, Proof, Proofs
from fleetmem.protocol.requests import CanaryResult
from fleetmem.protocol.spec import Mode

_NOTE = "proofs"
_CHECK_EVERY = 3.0
_APPLY_WAITS = 600.0
_EXTRACTION_TRIES = 2  # a good model's answers vary too
logger = logging.getLogger(__name__)


class Trials:
    def __init__(self, parts: NodeParts, canary: Canary) -> None:
        self._parts = parts
        self._canary = canary
        self._journal = parts.journal
        self._kept = Proofs.model_validate_json(self._journal.database.note(_NOTE) or "{}")
        self._lock = asyncio.Lock()

    @property
    def proofs(self) -> Proofs:
        """Those that hold for the present settings."""
        embedder = rules.holding(self._kept.embedder, self._embedder_settings)
        extraction = rules.holding(self._kept.extraction, self._extraction_settings)
        return self._kept.model_copy(update={"embedder": embedder, "extraction": extraction})

    @property
    def extractions(self) -> Extractions:
        tried_at = self._kept.extraction.at if self._kept.extraction else 0.0
        return self._journal.history.latest_extractions(self._parts.spec.sidecar.models_key, tried_at)

    async def run_when_due(self, is_free: Callable[[], bool]) -> None:
        while True:
            await asyncio.sleep(_CHECK_EVERY)
            if not is_free() or self._parts.meter.models.outage or self._parts.courier.limits.holding(None):
                continue
            try:
                await self._run_due()
            except JournalError as error:
                logger.error("cannot tell whether a trial is due: %s", error)

    async def after_apply(self) -> None:
        """New settings are tried, and so is whatever the operator may just have mended."""
        self._keep(canary=None)
        with contextlib.suppress(TimeoutError):  # the checks then say that there is no result yet
            async with asyncio.timeout(_APPLY_WAITS), self._lock:
                if not _passed(self.proofs.embedder):
                    await self._try_embedder()
                if not _passed(self.proofs.extraction):
                    await self._try_extraction()

    async def deep_look(self) -> CanaryResult:
        async with self._lock:
            await self._try_embedder()
            result = await self._canary.run(self._parts.spec)
            if result.passed and self._parts.spec.sidecar.mode is not Mode.LITE:
                self._keep_extraction(True, "the model extracted the canary's fact")
            elif not self._parts.meter.models.outage:
                await self._try_extraction()
        if not self._parts.meter.models.outage:  # which other checks tell of, while it lasts
            now = time.time()
            self._keep(canary=Proof(passed=result.passed, at=now, evidence=result.evidence), deep_look_at=now)
        return result

    @property
    def _embedder_settings(self) -> str:
        return rules.embedder_settings(self._parts.spec, self._journal.history.last_replacement())

    @property
    def _extraction_settings(self) -> str:
        return rules.extraction_settings(self._parts.spec)

    async def _run_due(self) -> None:
        async with self._lock:
            if rules.embedder_is_due(self.proofs.embedder, time.time()):
                await self._try_embedder()
            if self._parts.spec.sidecar.mode is not Mode.LITE and rules.extraction_is_due(
                self.proofs.extraction, self.extractions, time.time()
            ):
                await self._try_extraction()

    async def _try_embedder(self) -> None:
        settings, reply = self._embedder_settings, await self._ask("embedder", {})
        if reply is None:
            return
        passed: bool | None
        if isinstance(reply, Failure):
            passed, evidence = None, reply.reason
        elif faults := reply.get("faults"):
            passed, evidence = None, faults[0]
        else:
            passed, evidence = rules.judge_vectors(reply["likenesses"])
        proof = Proof(passed=passed, at=time.time(), evidence=evidence, settings=settings)
        self._keep(embedder=rules.latest(self.proofs.embedder, proof))

    async def _try_extraction(self) -> None:
        if self._parts.spec.sidecar.mode is Mode.LITE:
            return
        passed: bool | None
        settings = self._extraction_settings
        for _ in range(_EXTRACTION_TRIES):
            reply = await self._ask("extraction", {"turn": rules.TRIAL_TURN})
            if reply is None or settings != self._extraction_settings:
                return
            if isinstance(reply, Failure):
                passed, evidence = (False if reply.blame is Blame.ANSWER else None), reply.reason
                break
            passed, evidence = rules.judge_extraction(reply["extracted"], reply["faults"])
            if passed:
                break
        self._keep_extraction(passed, evidence)

    def _keep_extraction(self, passed: bool | None, evidence: str) -> None:
        before, doubted_since = self._kept.extraction, self._kept.doubted_since
        if passed is False and doubted_since is None:
            proved_at = before.at if before and before.passed else 0.0
            doubted_since = max(self.extractions.last_fact_at or 0.0, proved_at)
        elif passed and doubted_since is not None:
            count, doubted_since = self._journal.review.requeue_empty(doubted_since), None
            logger.warning("the model extracts again: %d writes that stored nothing are tried again", count)
            self._parts.courier.wake()
        proof = Proof(passed=passed, at=time.time(), evidence=evidence, settings=self._extraction_settings)
        self._keep(extraction=rules.latest(self.proofs.extraction, proof), doubted_since=doubted_since)

    async def _ask(self, trial: str, request: dict[str, Any]) -> dict[str, Any] | Failure | None:
        """None if no runner saw it through, which says nothing of the model."""
        if (runner := self._parts.supervisor.runner) is None:
            return None
        request = request | {"attempt_id": uuid.uuid4().hex}
        with self._parts.meter.tracing(request["attempt_id"], Purpose.DEEP_LOOK, None) as trace:
            try:
                # The meter's own timeouts end it.
                reply: dict[str, Any] = await runner.call("POST", f"trials/{trial}", request, timeout=None)
            except RunnerError as error:
                return Failure(Blame.OUTAGE, str(error)) if self._parts.supervisor.runner is runner else None
        return trace.failure or reply

    def _keep(self, **changes: Any) -> None:
        """In memory first: on a full disk, the finding must still be reported, and not paid for again."""
        self._kept = self._kept.model_copy(update=changes)
        try:
            self._journal.database.set_note(_NOTE, self._kept.model_dump_json())
        except JournalError as error:
            logger.error("cannot save the result of a trial: %s", error)


def _passed(proof: Proof | None) -> bool:
    return bool(proof and proof.passed)
