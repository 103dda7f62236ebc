"""Keeps the catalog in line with the bank: by a scan under each new runner, and after each attempt.

Every digest, restore, repair and upgrade ends with a new runner, so the scan follows them all.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from fleetmem.errors import FleetmemError
from fleetmem.node import backoff
from fleetmem.node.catalog.file import CatalogEntry, CatalogError, CatalogFile
from fleetmem.node.catalog.reader import CatalogReader
from fleetmem.node.catalog.search import Scope, search
from fleetmem.node.journal.journal import Journal
from fleetmem.node.supervisor.runner_process import RunnerError, RunnerProcess
from fleetmem.node.supervisor.supervisor import Supervisor
from fleetmem.protocol.report import CatalogFacts

_PAGE = 200
_TIMEOUT = 120.0
logger = logging.getLogger(__name__)

T = TypeVar("T")


class Catalog:
    def __init__(self, path: Path, journal: Journal) -> None:
        self._file = CatalogFile(path)
        self._journal = journal
        self._turn = asyncio.Lock()  # so that an older reading of a memory never replaces a newer one
        self._scan_due = asyncio.Event()
        self._scanned: RunnerProcess | None = None
        self._problem: str | None = None

    async def prepare(self) -> None:
        """Makes the file, or replaces one that cannot be used."""
        try:
            async with self._turn:
                await asyncio.to_thread(self._file.ensure)
        except (CatalogError, OSError) as error:
            self._note_problem(error)

    async def follow(self, supervisor: Supervisor) -> None:
        failures = 0
        while True:
            runner = await supervisor.serving_runner()
            self._scanned = None
            self._scan_due.clear()
            try:
                await self._scan(runner)
            except Exception as error:  # noqa: BLE001 - writes and searches must go on
                await asyncio.wait([runner.ended], timeout=backoff.delay(failures := failures + 1))
                if runner is supervisor.runner:
                    self._note_problem(error)
                continue
            failures, self._problem = 0, None
            due = asyncio.create_task(self._scan_due.wait())
            try:
                await asyncio.wait([runner.ended, due], return_when=asyncio.FIRST_COMPLETED)
            finally:
                due.cancel()

    def scan_again(self) -> None:
        self._scan_due.set()

    async def refresh(self, runner: RunnerProcess, keys: Sequence[str], *, erasing: bool) -> None:
        """After an attempt. It raises only if the runner has died, so that the write stays among the pending."""
        try:
            await self._read_again(runner, keys)
            if erasing:
                async with self._turn:
                    await asyncio.to_thread(self._file.scrub)
        except (RunnerError, CatalogError) as error:
            if isinstance(error, RunnerError) and (await asyncio.wait([runner.ended], timeout=1))[0]:
                raise
            self._note_problem(error)

    async def note_deletes_followed(self) -> None:
        """Once the journal has recorded a delete for which `refresh` has run."""
        try:
            await self._note_position()
        except FleetmemError as error:
            self._note_problem(error)

    async def search(self, query: str, scope: Scope, limit: int) -> list[tuple[CatalogEntry, float]]:
        """It leaves out what is deleted in the journal, and perhaps not yet in the bank or here."""
        if (position := await self._read(self._file.position)) is None:
            raise CatalogError("the catalog has not been filled yet")
        deletions = self._journal.queue.deletions_after(position)
        return await self._read(lambda: search(self._file, query, scope, deletions, limit, time.time()))

    async def browse(self, look: Callable[[CatalogReader], T]) -> T:
        """At one moment, in a thread."""

        def run() -> T:
            with self._file.opened() as db:
                db.execute("BEGIN")
                return look(CatalogReader(db))

        if await self._read(self._file.position) is None:
            raise CatalogError("the catalog has not been filled yet. See `fleetmem verify`.")
        return await self._read(run)

    async def rewrite(self) -> None:
        async with self._turn:
            await asyncio.to_thread(self._file.rewrite)

    def is_level_with(self, runner: RunnerProcess | None) -> bool:
        return runner is not None and runner is self._scanned and not self._scan_due.is_set()

    async def facts(self) -> CatalogFacts:
        try:
            filled = await self._read(self._file.position) is not None
            memories = await self._read(self._file.count) if filled else None
        except CatalogError:
            memories = None  # `_read` has noted why
        return CatalogFacts(memories=memories, problem=self._problem)

    async def _read(self, read: Callable[[], T]) -> T:
        try:
            return await asyncio.to_thread(read)
        except CatalogError as error:
            self._note_problem(error)
            raise

    async def _scan(self, runner: RunnerProcess) -> None:
        async with self._turn:
            await asyncio.to_thread(self._file.ensure)
            keys = (await runner.call("GET", "catalog/ids", timeout=_TIMEOUT))["ids"]
            gone = await asyncio.to_thread(lambda: list(set(self._file.keys()).difference(keys)))
            await asyncio.to_thread(self._file.replace, gone, ())
        await self._read_again(runner, keys)
        async with self._turn:
            await asyncio.to_thread(self._file.scrub)
        self._scanned = runner
        await self._note_position()

    async def _read_again(self, runner: RunnerProcess, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _PAGE):
            page = keys[start : start + _PAGE]
            async with self._turn:
                reply = await runner.call("POST", "catalog/memories", {"ids": page}, timeout=_TIMEOUT)
                entries = [CatalogEntry(**memory) for memory in reply["memories"]]
                await asyncio.to_thread(self._file.replace, page, entries)

    async def _note_position(self) -> None:
        async with self._turn:
            if self._scanned and self._scanned.alive and not self._scan_due.is_set():
                await asyncio.to_thread(self._file.set_position, self._journal.timeline.position)

    def _note_problem(self, error: Exception) -> None:
        expected = isinstance(error, FleetmemError | OSError)
        problem = str(error) if expected else f"it failed unexpectedly ({type(error).__name__})"
        if problem != self._problem:
            logger.error("the catalog cannot follow the bank: %s", problem, exc_info=not expected)
        self._problem = problem
        self.scan_again()
