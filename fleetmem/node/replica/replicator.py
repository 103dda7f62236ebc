"""Runs a node's replica in the background. No agent ever waits for it."""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from fleetmem.errors import FleetmemError
from fleetmem.host.erase.needle import Needle
from fleetmem.host.layout import Layout, expand
from fleetmem.host.sqlite_files import without_text
from fleetmem.node import backoff
from fleetmem.node.parts import NodeParts
from fleetmem.node.replica.errors import ReplicaError, SupersededError
from fleetmem.node.replica.record import Record
from fleetmem.node.replica.threads import in_own_thread
from fleetmem.protocol.report import ReplicaFacts
from fleetmem.protocol.windows import Snapshot

if TYPE_CHECKING:
    from fleetmem.node.replica.maintenance import Maintenance
    from fleetmem.node.replica.shipper import Shipper

_GATHER = 0.25  # seconds, so that a burst of commits makes one segment
_IDLE = 30.0
_MENDED_SHOWN = 86400.0
logger = logging.getLogger(__name__)


class Replicator:
    def __init__(self, layout: Layout, parts: NodeParts, secret: Callable[[str], str | None]) -> None:
        self._layout = layout
        self._parts = parts
        self._secret = secret
        self._record = Record(layout.replica)
        self._settings: object = None
        self._workers: tuple[Shipper, Maintenance] | None = None
        self._on_own_disk = False
        self._level_at = time.time()  # or when the node started
        self._problems: dict[str, Exception] = {}  # by the task that met it
        self._woken = {"ship": asyncio.Event(), "keep": asyncio.Event()}
        self._turns = {"ship": asyncio.Lock(), "keep": asyncio.Lock()}
        parts.journal.database.on_commit = self.wake
        for left in layout.run.glob("replica-*"):
            left.unlink()

    def wake(self) -> None:
        for woken in self._woken.values():
            woken.set()

    async def ship(self) -> None:
        """A new write is reason to try again at once, however long the replica has been away."""
        await self._repeat("ship", self._ship, lambda failures: 2 * _GATHER if failures else _GATHER)

    async def keep(self) -> None:
        await self._repeat("keep", self._keep, lambda failures: backoff.delay(failures) if failures else 1.0)

    async def read_back(self) -> None:
        """All of it, now. What is found damaged is written again before this returns."""
        for read_all in (True, False):
            await self._attempt("ship", self._ship)
            await self._attempt("keep", lambda: self._keep(read_all))  # noqa: B023

    async def count(self, needle: Needle) -> dict[str, int]:
        """How often the text is in each of its snapshots and generations."""
        if self._parts.spec.replica is None:
            return {}
        await self._attempt("ship", lambda: self._ship(everything=True))
        async with self._turns["keep"]:
            return await self._working("ship")[1].count(needle)

    async def erase(self, needle: Needle) -> None:
        if self._parts.spec.replica is None:
            return
        await self._attempt("ship", self._ship)
        await self._attempt("keep", self._keep)
        async with self._turns["keep"]:
            (shipper, maintenance), needed = self._working("ship", "keep"), self._needed()
            if not (shipper.generation and needed):
                raise ReplicaError("the replica has not caught up yet")
            await maintenance.erase(needle, shipper.generation, needed)

    def _working(self, *tasks: str) -> "tuple[Shipper, Maintenance]":
        problems = [_in_words(self._problems[task]) for task in tasks if task in self._problems]
        if problems or not self._workers:
            raise ReplicaError("; ".join(problems) or "the replica has not been opened yet")
        return self._workers

    async def finish(self, timeout: float) -> None:
        """The last changes, before the node ends."""
        with contextlib.suppress(TimeoutError):  # the next node sends them
            async with asyncio.timeout(timeout):
                await self._attempt("ship", lambda: self._ship(everything=True))

    def facts(self) -> ReplicaFacts | None:
        spec, journal = self._parts.spec, self._parts.journal.shipping
        if spec.replica is None:
            return None
        now, needed, mended = time.time(), self._needed(), self._record.now.mended
        shipper, maintenance = self._workers or (None, None)
        since = journal.waiting_since or now
        if not journal.went_to(f"{spec.replica.url}/{spec.name}"):  # it has no base of this journal
            since = min(since, max(self._level_at, self._parts.supervisor.applied.applied_at))
        problems = [*map(_in_words, self._problems.values()), *(maintenance.faults if maintenance else ())]
        generation = shipper and shipper.generation
        held = bool(maintenance and needed and needed.id in maintenance.held)
        return ReplicaFacts(
            lag=max(now - since, 0),
            problem="; ".join(dict.fromkeys(problems)) or None,
            superseded=any(isinstance(error, SupersededError) for error in self._problems.values()),
            needs_snapshot=not (needed and self._is_enough(needed)),
            unsent_since=needed.taken_at if needed and not held else None,
            read_back_at=maintenance.read_back_at(generation, needed.id)
            if maintenance and generation and needed
            else None,
            mended=mended[1] if mended and now - mended[0] < _MENDED_SHOWN else None,
            on_own_disk=self._on_own_disk,
        )

    def _is_enough(self, snapshot: Snapshot) -> bool:
        """For a recovery that needs no model, and embeds only the latest writes."""
        timeline = self._parts.journal.timeline
        return (
            timeline.leads_from(snapshot)
            and timeline.follows(snapshot)
            and not snapshot.misfit(self._parts.spec.sidecar)
        )

    def _needed(self) -> Snapshot | None:
        return self._parts.journal.timeline.to_recover(self._parts.snapshots.survey()[0])

    async def _repeat(
        self, task: str, step: Callable[[], Awaitable[None]], rest: Callable[[int], float]
    ) -> None:
        failures, woken = 0, self._woken[task]
        while True:
            woken.clear()
            failures = 0 if await self._attempt(task, step) else failures + 1
            await asyncio.sleep(rest(failures))
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(backoff.delay(failures) if failures else _IDLE):
                    await woken.wait()

    async def _attempt(self, task: str, step: Callable[[], Awaitable[None]]) -> bool:
        async with self._turns[task]:
            try:
                await step()
            except Exception as error:
                if task not in self._problems or _in_words(self._problems[task]) != _in_words(error):
                    logger.error(
                        "the replica is behind: %s", _in_words(error), exc_info=not _is_expected(error)
                    )
                self._problems[task] = error.with_traceback(None)
                return False
            self._problems.pop(task, None)
            return True

    async def _ship(self, everything: bool = False) -> None:
        if not (workers := await self._current_workers()):
            self._parts.journal.shipping.stop()
            return
        shipper, before = workers[0], workers[0].generation
        await shipper.step(everything=everything or shipper.base_is_ahead)
        self._level_at = time.time()
        if shipper.generation != before:
            self._woken["keep"].set()

    async def _keep(self, read_all: bool = False) -> None:
        if self._workers and (generation := self._workers[0].generation):
            await self._workers[1].step(generation, self._needed(), read_all=read_all)

    async def _current_workers(self) -> "tuple[Shipper, Maintenance] | None":
        """Made anew when the spec or a secret has changed."""
        spec = self._parts.spec
        replica = spec.replica
        settings = replica and (spec.name, replica, [self._secret(ref) for ref in replica.secret_references])
        if settings != self._settings or (replica and not self._workers):
            self._settings, self._workers = settings, None
            if replica:
                self._workers = await in_own_thread(self._make_workers)
        return self._workers

    def _make_workers(self) -> "tuple[Shipper, Maintenance]":
        # Imported late, so that a node without a replica stays small.
        from fleetmem.node.replica.maintenance import Maintenance
        from fleetmem.node.replica.shipper import Shipper
        from fleetmem.node.replica.store import Store

        spec, journal, layout = self._parts.spec, self._parts.journal.shipping, self._layout
        assert spec.replica
        store = Store(spec, self._secret)
        self._on_own_disk = (
            spec.replica.is_folder and expand(spec.replica.url).stat().st_dev == layout.root.stat().st_dev
        )
        shipper = Shipper(store, layout, journal, self._record)
        return shipper, Maintenance(store, shipper, layout, journal, self._record, spec.replica.keep)


def _is_expected(error: Exception) -> bool:
    return isinstance(error, FleetmemError | OSError | sqlite3.Error)


def _in_words(error: Exception) -> str:
    return without_text(error) if _is_expected(error) else f"it failed unexpectedly ({type(error).__name__})"
