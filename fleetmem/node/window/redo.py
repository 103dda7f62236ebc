"""Applies the journal's effects to a staged snapshot, while the old bank still answers searches."""

import base64
import uuid
from collections.abc import Sequence

from fleetmem.errors import FleetmemError
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.delivery.attempt import attempt_request
from fleetmem.node.delivery.verdict import AttemptResult
from fleetmem.node.journal.replay import Replay
from fleetmem.node.meter.trace import Purpose
from fleetmem.node.supervisor.runner_process import RunnerError, RunnerProcess
from fleetmem.node.window.steps import Window

_BATCH = 2**20  # packed bytes
_TIMEOUT = 3600.0


async def redo(window: Window, replay: Replay, workshop: BankOnDisk) -> None:
    """A forget that has no fitting effects is made here too, so that no search finds its memory meanwhile."""
    parts, changes = window.parts, replay.exact
    overrides = {"data_dir": str(workshop.files.folder), "reaches_server": False}
    runner = await parts.supervisor.standby(migrate_graph=True, overrides=overrides)
    try:
        await runner.open()
        batch: list[bytes] = []
        for count, change in enumerate(changes, start=1):
            body = parts.journal.timeline.effects_of(change)
            batch += [body] if body else []
            if batch and (not body or count == len(changes) or sum(map(len, batch)) > _BATCH):
                await _apply(window, runner, batch)
                batch = []
                window.note(progress=f"{count} of {len(changes)} changes are back")
            if not body:
                await _repeat(window, runner, str(change.write_id))
        for write_id in filter(set(replay.by_model).__contains__, replay.forgets):
            await _repeat(window, runner, write_id)
        await runner.stop()
        window.note(progress=None)
    finally:
        await runner.kill("has done its work")


async def _apply(window: Window, runner: RunnerProcess, batch: Sequence[bytes]) -> None:
    attempt_id = uuid.uuid4().hex
    request = {"attempt_id": attempt_id, "effects": [base64.b64encode(body).decode() for body in batch]}
    with window.parts.meter.tracing(attempt_id, Purpose.DIGEST, None) as trace:
        try:
            faults = (await runner.call("POST", "effects/apply", request, timeout=_TIMEOUT))["faults"]
        except RunnerError as error:
            faults = [str(error)]
    if trace.failure:
        raise FleetmemError(f"the embedder is needed, and failed: {trace.failure.reason}")
    if faults:
        raise FleetmemError(
            f"the recorded effects could not be applied ({faults[0]}). To do without them, add --ask-model"
        )


async def _repeat(window: Window, runner: RunnerProcess, write_id: str) -> None:
    journal, attempt_id = window.parts.journal, uuid.uuid4().hex
    entry = journal.review.find(write_id)
    assert entry
    request = attempt_request(entry, journal.queue.body(entry), attempt_id)
    with window.parts.meter.tracing(attempt_id, Purpose.DIGEST, None):
        result = AttemptResult.model_validate(
            await runner.call("POST", "attempts", request, timeout=_TIMEOUT)
        )
    if result.faults or (
        result.status != 404 and (result.status != 200 or not result.reply.get("success", True))
    ):
        raise FleetmemError(
            f"the {entry.kind} {entry.id} could not be repeated. {' '.join(result.faults)}".rstrip()
        )
    await runner.call("POST", f"attempts/{attempt_id}/commit", {}, timeout=_TIMEOUT)
