"""The steps that every window is made of, each recorded before it is taken."""

import asyncio
import logging
import time
from typing import Any

from fleetmem.errors import FleetmemError
from fleetmem.host.layout import BankFiles
from fleetmem.node.journal.moves import SPEC_DUE
from fleetmem.node.parts import NodeParts
from fleetmem.node.supervisor.runner_process import RunnerProcess
from fleetmem.node.window.copying import Copy, Swap, require_sound, require_space
from fleetmem.protocol.report import RunnerFacts
from fleetmem.protocol.spec import Applied
from fleetmem.protocol.windows import Snapshot, Step, StepRecord, WindowKind, WindowRecord
from fleetmem.snapshots.folder import checksums, is_filled, read_manifest

logger = logging.getLogger("fleetmem.window")


class InTheWayError(FleetmemError):
    """A process that fleetmem did not start has the stores. It is left alone."""


class Window:
    def __init__(self, parts: NodeParts, record: WindowRecord) -> None:
        self.parts = parts
        self.record = record
        self.standby: RunnerProcess | None = None

    @property
    def swap(self) -> Swap:
        return Swap(self.parts.supervisor.bank.files, self.record.id)

    def amend(self, **changes: Any) -> None:
        """In memory only, until the next `note`."""
        self.record = self.record.model_copy(update=changes)

    def note(self, **changes: Any) -> None:
        self.amend(**changes)
        self.parts.journal.history.save_window(self.record)

    def step(self, step: Step) -> None:
        logger.info("%s window %s: %s", self.record.kind, self.record.id, step)
        self.note(steps=(*self.record.steps, StepRecord(step=step, at=time.time())))

    def reached(self, step: Step) -> bool:
        return any(taken.step is step for taken in self.record.steps)

    @property
    def is_final(self) -> bool:
        """Whether its work has changed the bank past the point of no return."""
        if self.record.kind is WindowKind.RESTORE:
            return self.parts.journal.timeline.was_rewound_by(self.record.id)
        return self.record.work_done and not self.reached(Step.ROLL_BACK)

    async def prepare(self, applied: Applied | None = None, *, migrate_graph: bool = False) -> None:
        """Get the next runner ready while the present one still serves."""
        if self.standby is None or not self.standby.alive:
            self.standby = await self.parts.supervisor.standby(applied, migrate_graph=migrate_graph)

    async def require_no_intruder(self) -> None:
        if obstacle := await self.parts.supervisor.intruder():
            raise InTheWayError(obstacle.message)

    async def take_snapshot(self, *, serving: bool = True) -> None:
        """A runner that serves makes way for a fresh one."""
        self.step(Step.PREPARE)
        if serving:
            await self.prepare()
        await self.copy_bank(stop=serving)
        if serving:
            await self.open()
        await self.seal_snapshot()

    async def copy_bank(self, *, stop: bool = True) -> None:
        """Into a snapshot's draft: most of it while the runner serves, and the rest once it has stopped."""
        supervisor, snapshots = self.parts.supervisor, self.parts.snapshots
        bank = supervisor.bank
        await supervisor.start_guard.require_not_lost(bank, supervisor.applied.spec.sidecar)
        require_space(snapshots.folder, bank.size())
        copy = Copy(bank.files.stores, snapshots.draft(self.record.id))
        await asyncio.to_thread(copy.catch_up)
        if stop:
            await self.stop()
        self.step(Step.SNAPSHOT)
        await asyncio.to_thread(copy.catch_up)

    async def stop(self) -> None:
        self.step(Step.STOP)
        await self.parts.supervisor.stop()

    async def open(self) -> None:
        await self.prepare()
        standby, self.standby = self.standby, None
        assert standby
        await self.parts.supervisor.open(standby)

    async def seal_snapshot(self, later_id: str | None = None) -> None:
        """Checksum and sync the copy. Writes are still held, so the journal's position is the copy's.

        `later_id` names a second snapshot, of the bank as the window's work has left it.
        """
        journal, snapshots, spec = self.parts.journal, self.parts.snapshots, self.parts.spec
        draft = snapshots.draft(later_id or self.record.id)
        if self.record.kind in (WindowKind.DIGEST, WindowKind.BACKUP):
            await self._require_sound_index()
        await asyncio.to_thread(require_sound, BankFiles(draft.parent))
        sums = await asyncio.to_thread(checksums, draft)
        snapshot = Snapshot(
            id=later_id or self.record.id,
            host=spec.name,
            taken_at=time.time() if later_id else self.record.started,
            journal_id=journal.database.id,
            journal_position=journal.timeline.position,
            version=(await self.parts.supervisor.bank.facts()).version or "unknown",
            collection=spec.sidecar.collection,
            embedder=spec.sidecar.embedder,
            size=sum((draft / name).stat().st_size for name in sums),
            checksums=sums,
            filled=is_filled(draft.parent),
        )
        await asyncio.to_thread(snapshots.seal, snapshot)
        self.note(snapshot=snapshot.id)

    async def _require_sound_index(self) -> None:
        """A fresh runner serves on the files that were copied, so it shows what the copy holds."""
        index = (await self._runner_facts()).index
        if index and index.problem:
            raise FleetmemError(f"the bank's index is damaged, and no snapshot keeps that: {index.problem}")

    async def _runner_facts(self) -> RunnerFacts:
        runner = self.parts.supervisor.runner
        if runner is None:
            raise FleetmemError("the runner died as soon as it had started")
        return await runner.facts()

    async def verify(self) -> None:
        self.step(Step.VERIFY)
        facts, sidecar = await self._runner_facts(), self.parts.spec.sidecar
        if (facts.mode, facts.collection) != (sidecar.mode, sidecar.chroma_collection):
            raise FleetmemError(f"the new runner is in mode {facts.mode} on {facts.collection}")
        if facts.graph and facts.graph.problem:
            raise FleetmemError(f"the graph has a fault: {facts.graph.problem}")

    def adopt_repaired_spec(self) -> None:
        """A repair becomes final in the journal. The spec's own file follows here, also after a crash."""
        database = self.parts.journal.database
        if due := database.note(SPEC_DUE):
            self.parts.supervisor.adopt(Applied.model_validate_json(due))
            database.set_note(SPEC_DUE, "")

    async def undo(self) -> None:
        """Take back work that was begun and not finished. It needs only the record, and may be repeated."""
        supervisor, snapshots, swap = self.parts.supervisor, self.parts.snapshots, self.swap
        if self.record.kind is WindowKind.RESTORE:
            if swap.replaced.exists() and not self.parts.journal.timeline.was_rewound_by(self.record.id):
                await supervisor.stop(kill=True)
                await asyncio.to_thread(swap.switch_back)
        elif self.record.kind is WindowKind.REPAIR:
            if self.record.work_done:
                self.adopt_repaired_spec()
                await asyncio.to_thread(swap.discard_replaced)
            elif swap.replaced.exists():
                await supervisor.stop(kill=True)
                await asyncio.to_thread(swap.switch_back)
        elif self.reached(Step.WORK) and not self.record.work_done:
            snapshot = read_manifest(snapshots.folder / self.record.id)
            if snapshot.journal_position != self.parts.journal.timeline.position:
                raise FleetmemError("writes have been stored since its snapshot, and would be lost")
            self.step(Step.ROLL_BACK)
            await asyncio.to_thread(swap.stage, snapshots, snapshot)
            await supervisor.stop(kill=True)
            await asyncio.to_thread(swap.switch)
            self.note(work_done=True, agents=())
            await asyncio.to_thread(swap.discard_replaced)
        await asyncio.to_thread(swap.discard_staged)
        await asyncio.to_thread(snapshots.discard_drafts)
