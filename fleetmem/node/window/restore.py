"""The window that puts a snapshot back, and has the journal replayed onto it."""

import asyncio

from fleetmem.errors import FleetmemError
from fleetmem.node.journal.replay import Replay
from fleetmem.node.parts import NodeParts
from fleetmem.node.window.steps import Window
from fleetmem.protocol.requests import OpenWindow, PlanRestore, RestorePlan
from fleetmem.protocol.windows import Outcome, Snapshot, Step
from fleetmem.snapshots.folder import verify


def choose(parts: NodeParts, snapshot_id: str | None, until: float | None) -> Snapshot:
    early_enough = [s for s in parts.snapshots.snapshots() if until is None or s.taken_at <= until]
    snapshot = next((s for s in early_enough if snapshot_id in (None, s.id)), None)
    if snapshot is None:
        which = f"snapshot {snapshot_id}" if snapshot_id else "snapshot"
        raise FleetmemError(
            f"there is no {which}{' from before that time' if until else ''}. See `fleetmem backup list`."
        )
    return fitting(parts, snapshot)


def fitting(parts: NodeParts, snapshot: Snapshot) -> Snapshot:
    if misfit := snapshot.misfit(parts.spec.sidecar):
        raise FleetmemError(f"{misfit}. Restore it onto a host that has those.")
    return snapshot


async def _replay(parts: NodeParts, snapshot: Snapshot, request: PlanRestore | OpenWindow) -> Replay:
    return await parts.journal.database.in_thread(
        lambda: parts.journal.timeline.plan(snapshot, replay=request.replay, until=request.until)
    )


async def plan(parts: NodeParts, request: PlanRestore) -> RestorePlan:
    if request.elsewhere:
        snapshot = fitting(parts, request.elsewhere)
    else:
        snapshot = choose(parts, request.snapshot, request.until)
        await asyncio.to_thread(verify, snapshot, parts.snapshots.stores(snapshot.id))
    replay = await _replay(parts, snapshot, request)
    undoes = tuple(
        w.id for w in parts.journal.history.windows(-1) if w.mended and w.started >= snapshot.taken_at
    )
    if undoes and request.snapshot is None:
        raise FleetmemError(
            f"snapshot {snapshot.id} is from before the repair {undoes[0]}, and restoring it brings the fault back. "
            f"To do so, add --snapshot {snapshot.id}, and repair again afterwards."
        )
    return RestorePlan(
        undoes=undoes,
        snapshot=snapshot,
        replay=len(replay.again),
        left_out=len(replay.left_out),
        other_journal=not parts.journal.timeline.follows(snapshot),
    )


async def restore(window: Window, request: OpenWindow) -> None:
    parts, swap = window.parts, window.swap
    snapshot = choose(parts, request.snapshot, request.until)
    await window.require_no_intruder()
    window.step(Step.PREPARE)
    await asyncio.to_thread(swap.stage, parts.snapshots, snapshot)
    await window.prepare(migrate_graph=True)
    await window.stop()
    window.step(Step.WORK)
    await asyncio.to_thread(swap.switch)
    window.step(Step.START)
    await window.open()
    await window.verify()
    replay = await _replay(parts, snapshot, request)
    # The point of no return: until the journal has this, a failure or a crash puts the old bank back.
    parts.journal.timeline.rewind(replay, window.record.id)
    parts.courier.hurry()
    window.note(
        outcome=Outcome.DONE,
        snapshot=snapshot.id,
        replayed=len(replay.again),
        replaced_bank=str(swap.replaced),
    )
