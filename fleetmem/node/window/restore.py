"""The window that puts a snapshot back, and then what the journal holds beyond it."""

import asyncio
from dataclasses import replace

from fleetmem.errors import FleetmemError
from fleetmem.host import durable
from fleetmem.host.bank import census
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.journal.effects import layout_of
from fleetmem.node.journal.replay import Replay
from fleetmem.node.parts import NodeParts
from fleetmem.node.window.redo import redo
from fleetmem.node.window.repair import mend
from fleetmem.node.window.steps import Window
from fleetmem.protocol.requests import OpenWindow, PlanRestore, RestoreOptions, RestorePlan
from fleetmem.protocol.windows import Outcome, Repair, RepairKind, Snapshot, Step
from fleetmem.snapshots.folder import verify


def choose(parts: NodeParts, request: RestoreOptions) -> Snapshot:
    snapshot_id, until = request.snapshot, request.until
    early_enough = [s for s in parts.snapshots.snapshots() if until is None or s.taken_at <= until]
    snapshot = next((s for s in early_enough if snapshot_id in (None, s.id)), None)
    if request.recovering and snapshot_id is None:
        snapshot = parts.journal.timeline.to_recover(early_enough)
    if snapshot is None:
        which = f"snapshot {snapshot_id}" if snapshot_id else "snapshot"
        raise FleetmemError(
            f"there is no {which}{' from before that time' if until else ''}. See `fleetmem backup list`."
        )
    return fitting(parts, snapshot, request)


def fitting(parts: NodeParts, snapshot: Snapshot, request: RestoreOptions) -> Snapshot:
    if (misfit := snapshot.misfit(parts.spec.sidecar)) and not request.recovering:
        raise FleetmemError(f"{misfit}. Restore it onto a host that has those.")
    return snapshot


async def _replay(parts: NodeParts, snapshot: Snapshot, request: RestoreOptions) -> Replay:
    layout = None if request.ask_model else layout_of(parts.spec.sidecar)
    return await parts.journal.database.in_thread(
        lambda: parts.journal.timeline.plan(
            snapshot, replay=request.replay, until=request.until, layout=layout, as_it_was=request.recovering
        )
    )


async def plan(parts: NodeParts, request: PlanRestore) -> RestorePlan:
    if request.elsewhere:
        snapshot = fitting(parts, request.elsewhere, request)
    else:
        snapshot = choose(parts, request)
        await asyncio.to_thread(verify, snapshot, parts.snapshots.stores(snapshot.id))
    replay = await _replay(parts, snapshot, request)
    planned = parts.journal.describe(snapshot, replay, as_it_was=request.recovering)
    if planned.undoes and request.snapshot is None and not request.recovering:
        raise FleetmemError(
            f"snapshot {snapshot.id} is from before the repair {planned.undoes[0]}, and restoring it brings the "
            f"fault back. To do so, add --snapshot {snapshot.id}, and repair again afterwards."
        )
    return planned


async def restore(window: Window, request: OpenWindow) -> None:
    parts, swap = window.parts, window.swap
    snapshot = choose(parts, request)
    await window.require_no_intruder()
    window.step(Step.PREPARE)
    await asyncio.to_thread(swap.stage, parts.snapshots, snapshot)
    staged = await _replay(parts, snapshot, request)
    await _bring_up_to_date(window, snapshot, staged)
    await window.prepare(migrate_graph=True)
    await window.stop()
    window.step(Step.WORK)
    await asyncio.to_thread(swap.switch)
    window.step(Step.START)
    await window.open()
    await window.verify()
    replay = replace(await _replay(parts, snapshot, request), exact=staged.exact)
    # The point of no return: until the journal has this, a failure or a crash puts the old bank back.
    parts.journal.timeline.rewind(replay, window.record.id)
    parts.courier.hurry()
    window.note(
        outcome=Outcome.DONE,
        snapshot=snapshot.id,
        replayed=len(replay.again),
        replaced_bank=str(swap.replaced),
    )


async def _bring_up_to_date(window: Window, snapshot: Snapshot, replay: Replay) -> None:
    """The staged snapshot takes the host's store and embedder, and then the effects."""
    applied = window.parts.supervisor.applied
    sidecar = applied.spec.sidecar
    workshop, misfit = BankOnDisk(str(window.swap.open_workshop())), snapshot.misfit(sidecar)
    if census.store_in(workshop.files) not in (None, sidecar.vector_store.place):
        await mend(window, Repair(kind=RepairKind.STORE), applied, workshop)
    if misfit:
        job = Repair(
            kind=RepairKind.EMBEDDINGS,
            embedder=sidecar.embedder,
            collection=sidecar.collection,
            embed_all=True,
        )
        await mend(window, job, applied, workshop)
    if replay.exact or replay.forgets:
        await redo(window, replay, workshop)
    await asyncio.to_thread(durable.sync_tree, workshop.files.stores)
    window.swap.close_workshop()
