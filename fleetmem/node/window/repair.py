"""The window that mends a copy of the bank while the old one answers searches, and then puts it in its place."""

import asyncio
import shutil
import time
import uuid

from fleetmem.errors import FleetmemError
from fleetmem.host import durable
from fleetmem.host.call import HostError
from fleetmem.host.erase import files
from fleetmem.host.erase.needle import Needle
from fleetmem.host.layout import BankFiles
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.journal.moves import commit_repair, require_no_erasure
from fleetmem.node.meter.models import EMBED
from fleetmem.node.meter.trace import Purpose
from fleetmem.node.supervisor.runner_process import RunnerError
from fleetmem.node.window.copying import require_space
from fleetmem.node.window.steps import Window
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.spec import Applied
from fleetmem.protocol.windows import Outcome, Repair, RepairCounts, RepairKind, Step, WindowKind
from fleetmem.snapshots.folder import read_manifest


async def repair(window: Window, job: Repair, erase: str | None = None) -> None:
    parts, swap = window.parts, window.swap
    supervisor, before = parts.supervisor, parts.supervisor.applied
    spec = job.spec_after(before.spec)
    after = before
    if spec != before.spec:
        python = job.runner_python or before.runner_python
        after = before.model_copy(update={"spec": spec, "applied_at": time.time(), "runner_python": python})
    await window.require_no_intruder()
    require_no_erasure(parts.journal.database, job.moves)
    if supervisor.state is NodeState.WAITING_FOR_SECRETS:
        await supervisor.ensure_runner()
    if supervisor.obstacle and supervisor.obstacle.check == "secrets":
        raise FleetmemError(supervisor.obstacle.message)
    await window.take_snapshot(serving=supervisor.runner is not None)  # also of a bank that none can open
    window.step(Step.WORK)
    snapshot = read_manifest(parts.snapshots.folder / window.record.id)
    await asyncio.to_thread(swap.stage, parts.snapshots, snapshot)
    workshop = BankOnDisk(str(swap.open_workshop()))
    mended = await mend(window, job, after, workshop)
    if erase:
        await asyncio.to_thread(_scrub_side_files, workshop.files, Needle(erase))
    workshop.write_label(spec)
    repaired_id = f"{window.record.id}-repaired"
    require_space(parts.snapshots.folder, workshop.size())
    await asyncio.to_thread(shutil.copytree, workshop.files.stores, parts.snapshots.draft(repaired_id))
    await asyncio.to_thread(durable.sync_tree, workshop.files.stores)
    await window.prepare(after)
    try:
        window.note(progress=None)
        window.step(Step.START)
        await supervisor.stop()
        await asyncio.to_thread(swap.switch)
        supervisor.configure(after)
        await supervisor.check_start()
        await window.open()
        await window.verify()
        require_no_erasure(parts.journal.database, job.moves)
        # The point of no return: until the journal has this, a failure or a crash puts the old bank back.
        done = window.record.model_copy(update={"outcome": Outcome.DONE, "work_done": True, "mended": mended})
        commit_repair(parts.journal.database, done, job.moves, after)
    except BaseException:
        supervisor.configure(before)
        if window.standby:
            await window.standby.kill("was no longer needed")
        raise
    window.record = done
    window.adopt_repaired_spec()
    supervisor.start_guard.upgrade_refusal = None
    await window.seal_snapshot(repaired_id)  # or the next restore would bring the fault back
    await window.undo()  # all that is left to take away is the old bank, which the first snapshot holds
    await parts.meter.models.probe(EMBED)  # so that the meter has seen the new embedder, or its outage
    parts.courier.hurry()


def _scrub_side_files(bank: BankFiles, needle: Needle) -> None:
    """Hy-Memory's cache, history and traces. The runner has rewritten the stores themselves."""
    for file in list(files.files_under(bank.stores, {bank.vectors, bank.kuzu})):
        try:
            if files.count(file, needle):
                files.scrub(file, needle)
        except HostError as error:
            raise FleetmemError(str(error)) from None


async def mend(window: Window, job: Repair, after: Applied, workshop: BankOnDisk) -> RepairCounts:
    # A meter of its own, because searches still need the old embedder.
    meter, attempt_id = window.parts.meter.beside(after.spec.sidecar), uuid.uuid4().hex
    # So a move to a server that cannot take the bank fails while the old store still serves.
    fills_server = job.kind is RepairKind.STORE and window.record.kind is WindowKind.REPAIR
    overrides = {
        "data_dir": str(workshop.files.folder),
        "meter_token": meter.token,
        "reaches_server": fills_server,
    }
    order = job.model_dump(mode="json", exclude={"embedder", "store"})
    order |= {"attempt_id": attempt_id, "users": [agent.user_id for agent in after.spec.agents]}
    try:
        await meter.start()
        if job.embedder and (failure := await meter.models.probe(EMBED)):
            raise FleetmemError(f"{job.embedder.model}: {failure.reason}")
        repairer = await window.parts.supervisor.standby(
            after, migrate_graph=True, overrides=overrides | {"meter_url": meter.url, "repair": order}
        )
        with meter.tracing(attempt_id, Purpose.DIGEST, None) as trace:
            try:
                return RepairCounts.model_validate(
                    await repairer.mend(lambda line: window.note(progress=line))
                )
            except RunnerError as error:
                raise FleetmemError(trace.failure.reason if trace.failure else str(error)) from error
            finally:
                await repairer.kill("has done its work")
    finally:
        await meter.stop()
