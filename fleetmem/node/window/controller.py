"""Opens windows one at a time, and sees each to an end at which a runner serves."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Awaitable, Callable, Iterator

from fleetmem.errors import FleetmemError
from fleetmem.node.parts import NodeParts
from fleetmem.node.window.steps import InTheWayError, Window
from fleetmem.protocol.windows import Outcome, Retention, Step, WindowKind, WindowRecord
from fleetmem.snapshots.retention import to_keep

Work = Callable[[Window], Awaitable[None]]

_CLAIM_LASTS = 90.0  # long enough to ask every other node; short enough to outlive no controller for long
DRAIN_TIMEOUT = 600.0
logger = logging.getLogger("fleetmem.window")


class WindowController:
    def __init__(self, parts: NodeParts) -> None:
        self._parts = parts
        self._claim: tuple[str, float] | None = None
        self._occupied_by: str | None = None
        self.window: Window | None = None
        self.unrecorded: WindowRecord | None = None  # it has ended, and the journal cannot take that yet
        self.task: asyncio.Task[None] | None = None

    @property
    def busy(self) -> bool:
        return (self.window is not None and self.unrecorded is None) or self._claimant is not None

    @contextlib.contextmanager
    def occupied(self, by: str) -> Iterator[None]:
        """For what must not overlap with a window, or with another of its kind."""
        self.require_free()
        self._occupied_by = by
        try:
            yield
        finally:
            self._occupied_by = None

    def require_free(self) -> None:
        if self.window:
            raise FleetmemError(f"a {self.window.record.kind} window is open. Try again when it has ended.")
        if self._occupied_by:
            raise FleetmemError(f"{self._occupied_by} is under way. Try again when it has ended.")

    def claim(self, window_id: str) -> bool:
        if self.window or self._occupied_by or self._claimant not in (None, window_id):
            return False
        self._claim = (window_id, time.monotonic() + _CLAIM_LASTS)
        return True

    def yield_claim(self, window_id: str) -> None:
        if self._claimant == window_id:
            self._claim = None

    def open(self, window_id: str, kind: WindowKind, work: Work, keep: Retention | None = None) -> Window:
        window = Window(self._parts, WindowRecord(id=window_id, kind=kind, started=time.time()))
        self._claim = None
        window.step(Step.DRAIN)
        self.window = window
        self.task = asyncio.create_task(self._run(window, work, keep))
        return window

    async def recover(self) -> None:
        """Finish or undo the window that the last node left open. No runner has started yet."""
        for record in self._parts.journal.history.unfinished_windows():
            window = Window(self._parts, record)
            await self._undo(window)
            if self._parts.journal.timeline.was_rewound_by(record.id):
                window.note(outcome=Outcome.DONE, replaced_bank=str(window.swap.replaced))
            if window.record.outcome is None:
                window.note(outcome=Outcome.FAILED, ok=False, reason="the node was stopped during the window")
            window.note(ended=time.time())

    @property
    def _claimant(self) -> str | None:
        return self._claim[0] if self._claim and time.monotonic() < self._claim[1] else None

    async def _run(self, window: Window, work: Work, keep: Retention | None) -> None:
        try:
            with self._parts.courier.held():
                try:
                    await self._drain(window)
                    async with self._parts.supervisor.taken_over():
                        await self._work(window, work)
                except Exception as error:  # whatever it was, the window must end
                    if not isinstance(error, FleetmemError):
                        logger.exception("the window could not be ended in order")
                    _fail(window, error)
                    if not window.reached(Step.PREPARE):
                        window.amend(bank_unchanged=True)
                # Before any write is delivered: an unfinished record would have the next node roll the bank back.
                await self._close(window, keep)
        finally:
            self.window = self.unrecorded = None

    async def _drain(self, window: Window) -> None:
        courier, supervisor = self._parts.courier, self._parts.supervisor
        # A restore replaces the bank, so it need not know what an interrupted attempt did to this one.
        restores = window.record.kind is WindowKind.RESTORE

        def drained() -> bool:
            return courier.settled or (courier.idle and (restores or supervisor.blocked))

        if not await courier.until(drained, DRAIN_TIMEOUT):
            raise FleetmemError(f"a write was still being delivered after {DRAIN_TIMEOUT:.0f} s")
        # A repair undoes such an attempt itself, and may be what lets a runner start.
        if not restores and not courier.settled and window.record.kind is not WindowKind.REPAIR:
            await window.require_no_intruder()
            raise FleetmemError("a write was interrupted, and no runner can start to settle it")

    async def _work(self, window: Window, work: Work) -> None:
        try:
            await work(window)
        except Exception as error:  # whatever it was, the sidecar must come back
            if not isinstance(error, FleetmemError | OSError):
                logger.exception("the window failed unexpectedly")
            _fail(window, error)
            await self._come_back(window)
        finally:
            if window.standby:
                await window.standby.kill("was no longer needed")

    async def _come_back(self, window: Window) -> None:
        supervisor = self._parts.supervisor
        must_restart = window.reached(Step.WORK) and not window.record.work_done
        # Until its switch, a repair has touched only a copy.
        must_restart &= window.record.kind is not WindowKind.REPAIR or window.reached(Step.START)
        if must_restart and supervisor.runner:
            try:
                await window.prepare()  # while the failed runner still answers searches
            except FleetmemError as error:
                logger.error("no standby for the rollback: %s", error)
        await self._undo(window)
        if await supervisor.ensure_runner(window.standby) is window.standby:
            window.standby = None

    async def _undo(self, window: Window) -> None:
        try:
            await window.undo()
            window.amend(bank_unchanged=not window.is_final)
        except (FleetmemError, OSError) as error:
            # The bank stays as the work left it, which is better than no bank; the snapshot is there to restore.
            await self._parts.supervisor.stop(kill=True)
            cause = window.record.reason or "interrupted"
            _fail(window, FleetmemError(f"{cause}; undoing it failed too: {error}"))

    async def _close(self, window: Window, keep: Retention | None) -> None:
        journal, snapshots, now = self._parts.journal, self._parts.snapshots, time.time()
        while True:
            try:
                if keep and window.record.snapshot == window.record.id:
                    kept = to_keep(snapshots.snapshots(), keep)
                    await asyncio.to_thread(snapshots.keep_only, kept)
                    journal.timeline.prune(kept, now)
                    journal.history.prune(now)
                window.note(ended=time.time())
                return
            except (FleetmemError, OSError) as error:
                _fail(window, error)
                keep, self.unrecorded = None, window.record.model_copy(update={"ended": now})
                await asyncio.sleep(1)


def _fail(window: Window, error: Exception) -> None:
    """Noted in memory only, because the fault may be the journal's. Closing the window saves it."""
    logger.error("%s window %s: %s", window.record.kind, window.record.id, error)
    outcome = Outcome.SKIPPED if isinstance(error, InTheWayError) else Outcome.FAILED
    window.amend(outcome=outcome, ok=False, reason=str(error) or repr(error))
