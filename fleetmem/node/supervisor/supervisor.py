"""Keeps one runner serving, and lends its place to a window."""

import asyncio
import contextlib
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping

from fleetmem.host import durable
from fleetmem.host.layout import BankFiles, Layout
from fleetmem.node import backoff
from fleetmem.node.bank.holdings import Holdings
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.journal import Journal
from fleetmem.node.keyring import Keyring
from fleetmem.node.meter.server import Meter
from fleetmem.node.supervisor import hangs
from fleetmem.node.supervisor.runner_process import RunnerError, RunnerProcess, RunnerRefusedError
from fleetmem.node.supervisor.start_guard import StartGuard
from fleetmem.protocol.events import RunnerExited
from fleetmem.protocol.report import NodeState, Obstacle
from fleetmem.protocol.spec import Applied, StoreSpec

_PING_EVERY = 3.0
_BANK_CHECK_EVERY = 2.0
_STEADY_AFTER = 20.0  # a runner that served this long is no part of a crash loop
_LOCK_TIMEOUT = 5.0
logger = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self, layout: Layout, applied: Applied, journal: Journal, keyring: Keyring, meter: Meter
    ) -> None:
        self._layout = layout
        self._journal = journal
        self._meter = meter
        self._keyring = keyring
        self._control = asyncio.Lock()
        self._serving = asyncio.Event()
        self._nudged = asyncio.Event()
        self._runner: RunnerProcess | None = None
        self._opened_at = 0.0
        self._failures = 0
        self.applied = applied
        self.bank = BankOnDisk(applied.spec.data_dir)
        self.state = NodeState.STARTING
        self.obstacle: Obstacle | None = None
        self.holdings = Holdings(layout, journal.database)
        self.start_guard = StartGuard(self.holdings, keyring, lambda: self.applied.spec.name)
        self.on_serving: Callable[[], None] = lambda: None

    @property
    def runner(self) -> RunnerProcess | None:
        return self._runner if self._runner and self._runner.alive else None

    @property
    def blocked(self) -> bool:
        """No runner will start until something is put right."""
        return self.state in (NodeState.BLOCKED, NodeState.WAITING_FOR_SECRETS)

    async def serving_runner(self) -> RunnerProcess:
        """Waits for one, however long that takes."""
        while self.runner is None:
            self._serving.clear()
            await self._serving.wait()
        return self.runner

    def nudge(self) -> None:
        """Something has changed that may let a runner start."""
        self._nudged.set()

    @contextlib.asynccontextmanager
    async def taken_over(self) -> AsyncIterator[None]:
        """Inside, only the caller starts and stops runners."""
        async with self._control:
            try:
                yield
            finally:
                self.nudge()

    async def keep_serving(self) -> None:
        while True:
            self._nudged.clear()
            await self.stop_if_bank_lost()
            async with self._control:
                await self._stop_if_store_key_changed()
                runner = await self.ensure_runner()
            nudged = asyncio.create_task(self._nudged.wait())
            try:
                if runner:
                    await asyncio.wait(
                        [runner.ended, nudged], timeout=_BANK_CHECK_EVERY, return_when=asyncio.FIRST_COMPLETED
                    )
                    self._note_death(runner)
                if self.runner is None:
                    await asyncio.wait([nudged], timeout=backoff.delay(self._failures))
            finally:
                nudged.cancel()

    async def stop_if_bank_lost(self) -> None:
        """A runner would go on answering from files that are gone, or from a collection that was emptied."""
        if self.runner is None or self._control.locked():
            return  # a window may be moving the bank
        async with self._control:
            try:
                await self.start_guard.require_not_lost(self.bank, self.applied.spec.sidecar)
            except JournalError as error:
                logger.error("cannot tell what the bank must hold: %s", error)
            except RunnerRefusedError as refusal:
                runner, self._runner = self._runner, None
                self._note_failure(refusal)
                if runner:
                    await runner.kill("was ended, since its bank is lost")

    async def kill_when_hung(self) -> None:
        silence: hangs.HangDetector | None = None
        while True:
            await asyncio.sleep(_PING_EVERY)
            runner = self.runner
            if runner is None:
                continue
            if silence is None or silence.pid != runner.pid or await _answers(runner):
                silence = hangs.HangDetector(runner.pid, time.monotonic())
            elif silence.is_hang(now := time.monotonic(), digesting=runner.digesting):
                await runner.kill(f"hung: it answered no health check for {now - silence.since:.0f} s")

    async def ensure_runner(self, standby: RunnerProcess | None = None) -> RunnerProcess | None:
        """Start a runner unless one serves. If none can, `state` and `obstacle` say why."""
        if self._runner:
            self._note_death(self._runner)
        if self.runner is None:
            try:
                await self.check_start()
                await self.start_guard.require_upgraded(self.bank, self.applied.spec.sidecar)
                self.state = NodeState.STARTING if self.obstacle is None else self.state
                await self.open(standby if standby and standby.alive else await self.standby())
            except (RunnerError, JournalError, OSError) as error:
                self._note_failure(error)
        return self.runner

    async def check_start(self) -> None:
        await self.start_guard.require(self.bank, self.applied.spec.sidecar, self._own_pid)

    async def intruder(self) -> Obstacle | None:
        return await asyncio.to_thread(self.bank.intruder, self._own_pid)

    def note_write(self) -> None:
        self.holdings.note_write(self.bank, self.applied.spec.sidecar)

    def configure(self, applied: Applied) -> None:
        """For the runners that are opened from now on."""
        if applied.spec.data_dir != self.applied.spec.data_dir:
            self.bank = BankOnDisk(applied.spec.data_dir)
        self.applied = applied
        self._meter.configure(applied.spec.sidecar)

    def adopt(self, applied: Applied) -> None:
        """As `configure`, and for the next node too."""
        durable.write_file(self._layout.applied, applied.model_dump_json(indent=2))
        self.configure(applied)

    async def standby(
        self,
        applied: Applied | None = None,
        *,
        migrate_graph: bool = False,
        overrides: Mapping[str, object] | None = None,
    ) -> RunnerProcess:
        applied = applied or self.applied
        sidecar = applied.spec.sidecar
        config = {  # the runner reads this as its `Settings`
            "node_pid": os.getpid(),
            "data_dir": str(BankFiles(applied.spec.data_dir).folder),
            "home": str(self._layout.runner_home),
            "mode": sidecar.mode,
            "llm_model": sidecar.llm.model,
            "embedder_model": sidecar.embedder.model,
            "dims": sidecar.embedder.dims,
            "collection": sidecar.collection,
            "store": self._store_settings(sidecar.store),
            "intentions": sidecar.intentions,
            "env": sidecar.env,
            "meter_url": self._meter.url,
            "meter_token": self._meter.token,
            "migrate_graph": migrate_graph,
            **(overrides or {}),
        }
        runner = await RunnerProcess.warm(applied.runner_python, config, self._layout.run)
        runner.store_settings = config["store"]
        return runner

    async def open(self, standby: RunnerProcess) -> None:
        try:
            self.bank.files.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            await standby.open()
            self.bank.write_label(self.applied.spec)
        except OSError:
            await standby.kill("could not be given its bank")  # or each try would leave one behind
            raise
        self._runner, self._opened_at = standby, time.monotonic()
        self.state, self.obstacle = NodeState.SERVING, None
        self._serving.set()
        self.on_serving()
        logger.info("runner %d serves", standby.pid)

    async def stop(self, *, kill: bool = False) -> None:
        """End the runner and wait for Kuzu's lock. Searches are held from here until the next one opens."""
        if self._runner:
            self._note_death(self._runner)  # inside a window nobody else records it
        runner, self._runner = self._runner, None
        self.state = NodeState.STARTING
        if runner:
            await (runner.kill("was ended") if kill else runner.stop())
        deadline = time.monotonic() + _LOCK_TIMEOUT
        while runner and (obstacle := self.bank.lock_holder(None)):
            if time.monotonic() > deadline:
                raise RunnerRefusedError(obstacle)
            await asyncio.sleep(0.02)

    async def _stop_if_store_key_changed(self) -> None:
        """The runner holds that key itself, since no meter stands between it and its store."""
        store, runner = self.applied.spec.sidecar.store, self.runner
        if runner and store and store.api_key and runner.store_settings != self._store_settings(store):
            try:
                await self.stop()
            except RunnerRefusedError as refusal:
                self._note_failure(refusal)

    def _store_settings(self, store: StoreSpec | None) -> dict[str, str | None] | None:
        if store is None:
            return None
        return {
            "kind": store.kind,
            "place": store.place,
            "title": store.title,
            "owner": self._journal.database.id,
            "url": store.url,
            "api_key": store.api_key and self._keyring.get(store.api_key),
        }

    @property
    def _own_pid(self) -> int | None:
        return self._runner.pid if self._runner else None

    def _note_death(self, runner: RunnerProcess) -> None:
        if runner is not self._runner or runner.alive:
            return
        reason = f"the runner {runner.cause_of_death}"
        self._runner = None
        self._failures = 0 if time.monotonic() - self._opened_at > _STEADY_AFTER else self._failures + 1
        self.state, self.obstacle = NodeState.RESTARTING, Obstacle(check="sidecar", message=reason)
        logger.error("%s", reason)
        try:
            self._journal.history.add_event(RunnerExited(reason=reason))
        except JournalError as error:
            logger.error("cannot record that: %s", error)

    def _note_failure(self, error: Exception) -> None:
        if isinstance(error, RunnerRefusedError):
            obstacle = error.obstacle
            self.state = NodeState.WAITING_FOR_SECRETS if obstacle.check == "secrets" else NodeState.BLOCKED
        else:
            obstacle, self.state = Obstacle(check="sidecar", message=str(error)), NodeState.RESTARTING
        if obstacle != self.obstacle:
            logger.error("no runner can start: %s", obstacle.message)
        self.obstacle = obstacle
        self._failures += 1


async def _answers(runner: RunnerProcess) -> bool:
    try:
        return (await runner.request("GET", "/health", None, timeout=5)).status == 200
    except RunnerError:
        return False
