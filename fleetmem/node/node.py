"""Puts the node together, runs it, and takes it apart."""

import asyncio
import logging
import secrets
import signal
import socket
from pathlib import Path

from fleetmem.host.hermes import keys as hermes_keys
from fleetmem.host.layout import CONTROL_SOCKET, Layout
from fleetmem.node import backoff, systemd
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.control import server as control
from fleetmem.node.control.apply import reconfigure
from fleetmem.node.control.edits import EditRequests
from fleetmem.node.control.erasure import ErasureRequests
from fleetmem.node.control.imports import ImportRequests
from fleetmem.node.control.journal import JournalRequests
from fleetmem.node.control.memories import MemoryRequests
from fleetmem.node.control.moves import MoveRequests
from fleetmem.node.control.report import Reporter
from fleetmem.node.control.windows import WindowRequests
from fleetmem.node.control.writes import WriteRequests
from fleetmem.node.delivery.courier import Courier
from fleetmem.node.gate.intake import Intake
from fleetmem.node.gate.recall import Recall
from fleetmem.node.gate.routes import Routes
from fleetmem.node.gate.server import Gate
from fleetmem.node.gate.tokens import Tokens
from fleetmem.node.journal.journal import Journal
from fleetmem.node.keyring import Keyring, runtime_file
from fleetmem.node.meter.readings import Readings
from fleetmem.node.meter.server import Meter
from fleetmem.node.parts import NodeParts
from fleetmem.node.redaction.redactor import Redactor
from fleetmem.node.replica.replicator import Replicator
from fleetmem.node.supervisor.supervisor import Supervisor
from fleetmem.node.trials.canary import Canary
from fleetmem.node.trials.trials import Trials
from fleetmem.node.window.controller import WindowController
from fleetmem.protocol import requests
from fleetmem.protocol.replica import ReadBackReplica
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import Applied
from fleetmem.snapshots.folder import SnapshotFolder

_SAVE_EVERY = 5.0
_LAST_WRITES_TIMEOUT = 20.0  # a write that takes longer is undone, and delivered after the next start
_LAST_SEGMENT_TIMEOUT = 3.0
logger = logging.getLogger("fleetmem.node")


class Node:
    def __init__(self, layout: Layout, applied: Applied) -> None:
        self._layout = layout
        self._stopping = asyncio.Event()
        journal = Journal(layout.journal)
        self._keyring = Keyring(runtime_file(layout.root))
        self._readings = Readings(journal, lambda: supervisor.applied.spec)
        meter = Meter(applied.spec.sidecar, self._keyring.get, self._readings)
        supervisor: Supervisor = Supervisor(layout, applied, journal, self._keyring, meter)
        self._catalog = Catalog(layout.catalog, journal)
        redactor = self._redactor = Redactor(
            lambda: supervisor.applied.spec, self._own_secrets, layout.run / "rules"
        )
        courier = Courier(journal, supervisor, meter, self._catalog, redactor)
        self._parts = NodeParts(journal, supervisor, courier, meter, SnapshotFolder(layout.snapshots))
        self._windows = WindowController(self._parts)
        self._replicator = Replicator(layout, self._parts, self._keyring.get)
        intake = Intake(journal.queue, courier, redactor)
        recall = Recall(supervisor, journal.queue, self._catalog, redactor)
        self._intake, self._browsing = intake, MemoryRequests(self._parts, self._catalog, recall)
        canary_token = secrets.token_urlsafe()
        routes, tokens = Routes(intake, recall, canary_token), Tokens(layout.tokens, self._keyring.get)
        self._gate = Gate(lambda: journal.departures.with_guarded(supervisor.applied.spec), routes, tokens)
        self._canary = Canary(journal, courier, canary_token)
        self._trials = Trials(self._parts, self._canary)
        self._reporter = Reporter(
            self._parts,
            self._windows,
            self._keyring,
            self._readings,
            intake,
            recall,
            self._trials,
            self._gate,
            self._catalog,
            self._replicator,
        )

    async def run(self, listener: socket.socket) -> None:
        """Ends on a signal or a request. If a part of it fails, so does the node, loudly."""
        parts = self._parts
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stopping.set)
        await parts.meter.start()
        await self._gate.start(listener)
        async with asyncio.TaskGroup() as group:
            watchdog = group.create_task(systemd.announce_and_feed_watchdog())
            await self._windows.recover()
            await self._catalog.prepare()
            self._canary.clear_leftovers()
            server = await control.serve(Path(self._layout.run.name, CONTROL_SOCKET), self._handlers())
            duties = (
                parts.supervisor.keep_serving,
                parts.supervisor.kill_when_hung,
                parts.courier.run,
                parts.journal.tend,
                self._replicator.ship,
                self._replicator.keep,
                lambda: self._catalog.follow(parts.supervisor),
                self._gate.keep_following_spec,
                self._redactor.follow_spec,
                self._save,
                self._recheck_gateway,
                lambda: self._trials.run_when_due(lambda: not self._windows.busy),
            )
            tasks = [group.create_task(duty()) for duty in duties]
            await self._stopping.wait()
            logger.info("stopping")
            server.close()
            await self._wind_down(tasks)
            watchdog.cancel()

    async def _wind_down(self, tasks: list[asyncio.Task[None]]) -> None:
        parts = self._parts
        with parts.courier.held():
            await parts.courier.until(lambda: parts.courier.idle, _LAST_WRITES_TIMEOUT)
            # An open window is left as a crash would leave it, for the next start to finish or undo.
            tasks += filter(None, [self._windows.task])
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        await self._gate.stop()
        runner = parts.supervisor.runner
        await parts.supervisor.stop(kill=bool(runner and runner.digesting) or not parts.courier.settled)
        await parts.meter.stop()
        await self._redactor.stop()
        self._readings.save()
        await self._replicator.finish(_LAST_SEGMENT_TIMEOUT)
        parts.journal.database.close()

    async def _save(self) -> None:
        while True:
            await asyncio.sleep(_SAVE_EVERY)
            self._readings.save()

    async def _recheck_gateway(self) -> None:
        """With nothing queued, no call would ever show that an outage is over."""
        failures = 0
        while True:
            await asyncio.sleep(backoff.delay(failures + 1, first=2.0))
            recovered = await self._parts.meter.models.recheck()
            failures = failures + 1 if recovered is False else 0
            if recovered:
                self._parts.courier.hurry()

    def _own_secrets(self) -> set[str]:
        """The node's, and those of the Hermes profiles on this host."""
        spec = self._parts.spec
        references = [*spec.sidecar.secret_references, *spec.token_references]
        references += spec.replica.secret_references if spec.replica else ()
        return self._keyring.values(references) | hermes_keys.all_held()

    def _handlers(self) -> control.Handlers:
        return {
            requests.GetReport: lambda _: self._reporter.report(),
            requests.Inject: self._inject,
            requests.Apply: self._apply,
            requests.RunCanary: self._run_canary,
            requests.Shutdown: self._shutdown,
            ReadBackReplica: self._read_back_replica,
            **JournalRequests(self._parts, self._readings).handlers,
            **self._browsing.handlers,
            **EditRequests(self._parts, self._intake, self._browsing).handlers,
            **ErasureRequests(self._parts, self._windows, self._catalog, self._replicator).handlers,
            **MoveRequests(self._parts, self._browsing).handlers,
            **WriteRequests(self._parts, self._catalog).handlers,
            **ImportRequests(self._parts).handlers,
            **WindowRequests(self._parts, self._windows).handlers,
        }

    async def _inject(self, request: requests.Inject) -> requests.Done:
        if request.dry_run:
            return requests.Done(changed=self._keyring.differs(request.secrets))
        changed = self._keyring.inject(request.secrets)
        if changed:
            logger.info("received %s", ", ".join(request.secrets))
            await self._gate.follow_spec()
            self._parts.supervisor.nudge()
            self._replicator.wake()
            self._parts.courier.hurry()
        return requests.Done(changed=changed)

    async def _apply(self, request: requests.Apply) -> NodeReport:
        with self._windows.occupied("an apply"):
            self._keyring.inject(request.secrets)
            await reconfigure(request, self._parts, self._windows)
            await self._gate.follow_spec()
            await self._redactor.follow_spec()
            self._replicator.wake()
            self._readings.llm = request.llm_seen or self._readings.llm
            self._readings.embedder = request.embedder_seen or self._readings.embedder
            self._readings.save()
            await self._trials.after_apply()
        return await self._reporter.report()

    async def _run_canary(self, _: requests.RunCanary) -> requests.CanaryResult:
        with self._windows.occupied("a canary"):
            if self._parts.supervisor.runner is None:
                return requests.CanaryResult(passed=None, evidence="no runner serves")
            return await self._trials.deep_look()

    async def _read_back_replica(self, _: ReadBackReplica) -> requests.Done:
        await self._replicator.read_back()
        return requests.Done()

    async def _shutdown(self, request: requests.Shutdown) -> requests.Drained:
        with self._windows.occupied("a shutdown"):
            courier = self._parts.courier
            await courier.until(lambda: courier.stuck, request.drain_seconds)
            if not request.restarting:
                self._keyring.erase()
            self._stopping.set()
            return requests.Drained(still_queued=self._parts.journal.review.counts()["queued"])
