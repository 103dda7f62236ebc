"""Gathers the node's report. It spends no tokens and changes nothing."""

import os
import shutil
import time
from dataclasses import dataclass, field

from fleetmem import __version__
from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.gate.intake import Intake
from fleetmem.node.gate.recall import Recall
from fleetmem.node.gate.server import Gate
from fleetmem.node.keyring import Keyring
from fleetmem.node.meter.readings import Readings
from fleetmem.node.parts import NodeParts
from fleetmem.node.replica.replicator import Replicator
from fleetmem.node.supervisor.runner_process import RunnerError
from fleetmem.node.trials.trials import Trials
from fleetmem.node.window.controller import WindowController
from fleetmem.protocol.report import (
    AgentFacts,
    BankFacts,
    DiskFacts,
    MeterFacts,
    NodeReport,
    NodeState,
    RunnerFacts,
)
from fleetmem.protocol.spec import AgentSpec, Mode

_FACTS_TIMEOUT = 8.0


@dataclass
class Reporter:
    parts: NodeParts
    windows: WindowController
    keyring: Keyring
    readings: Readings
    intake: Intake
    recall: Recall
    trials: Trials
    gate: Gate
    catalog: Catalog
    replicator: Replicator
    started_at: float = field(default_factory=time.time)
    _last_facts: RunnerFacts | None = None

    async def report(self) -> NodeReport:
        supervisor, history = self.parts.supervisor, self.parts.journal.history
        await supervisor.stop_if_bank_lost()
        at_rest = self._at_rest()
        facts, error = await self._runner_facts()
        bank = await supervisor.bank.facts(amid_writes=not self.parts.courier.idle)
        access = await self.gate.follow_spec()
        catalog = await self.catalog.facts()
        if facts and not bank.error and at_rest and at_rest == self._at_rest():
            catalog = catalog.model_copy(update={"in_stores": _current_memories(bank, facts)})
        applied, window, runner = supervisor.applied, self.windows.window, supervisor.runner
        good_digest, proofs = history.last_digest(good=True), self.trials.proofs
        leaving = {departure.agent.name for departure in self.parts.journal.departures.all()}
        just_died = runner is None and supervisor.state is NodeState.SERVING
        return NodeReport(
            release=__version__,
            at=time.time(),
            started_at=self.started_at,
            node_pid=os.getpid(),
            runner_pid=runner.pid if runner else None,
            state=NodeState.WINDOW if window else NodeState.RESTARTING if just_died else supervisor.state,
            obstacle=supervisor.obstacle,
            spec=applied.spec,
            applied_at=applied.applied_at,
            installed_at=applied.installed_at,
            left_behind=applied.left_behind,
            data_dir=str(supervisor.bank.files.folder),
            missing_secrets=self.keyring.missing(applied.spec.sidecar.secret_references),
            runner=facts,
            runner_error=error,
            bank=bank,
            meter=self._meter_facts(),
            journal=self.parts.journal.facts(
                self.intake.refusing, self.intake.refusals, self.parts.courier.limits.held_lanes()
            ),
            searches=self.recall.facts,
            disk=self._disk_facts(),
            window=window.record if window else None,
            last_window=next((record.id for record in history.windows(1)), None),
            last_digest=history.last_digest(),
            last_good_digest_at=good_digest.ended if good_digest else None,
            last_snapshot_at=next((snapshot.taken_at for snapshot in self.parts.snapshots.snapshots()), None),
            last_deep_look_at=proofs.deep_look_at,
            proofs=proofs,
            moving=tuple(a.name for a in applied.spec.agents if a.name in leaving),
            last_writes=self.parts.journal.provenance.last_writes(applied.spec.agents),
            agents={agent.name: self._agent_facts(agent) for agent in applied.spec.agents},
            extractions=self.trials.extractions,
            access=access,
            catalog=catalog,
            replica=self.replicator.facts(),
        )

    def _at_rest(self) -> tuple[int, int] | None:
        """Equal for as long as nothing changes the bank or the catalog. None while something may."""
        runner, courier = self.parts.supervisor.runner, self.parts.courier
        if runner and courier.idle and not self.windows.window and self.catalog.is_level_with(runner):
            return runner.pid, courier.started
        return None

    async def _runner_facts(self) -> tuple[RunnerFacts | None, str | None]:
        # During a window runners come and go; the one before it stands for them, and the window verifies the last.
        if self.windows.window and self._last_facts:
            return self._last_facts, None
        runner, self._last_facts = self.parts.supervisor.runner, None
        try:
            if runner:
                self._last_facts = await runner.facts(_FACTS_TIMEOUT)
        except RunnerError as error:
            return None, str(error)
        return self._last_facts, None

    def _agent_facts(self, agent: AgentSpec) -> AgentFacts:
        queued, parked = self.parts.journal.review.undelivered(agent)
        searches, seconds = self.recall.by_agent.get(agent.name, (0, 0.0))
        return AgentFacts(queued=queued, parked=parked, searches=searches, search_seconds=seconds)

    def _meter_facts(self) -> MeterFacts:
        models = self.parts.meter.models
        return MeterFacts(
            llm=self.readings.llm,
            embedder=self.readings.embedder,
            outage=models.outage,
            limits_reached=self.parts.courier.limits.reached(),
            thinks_anyway=models.thinks_anyway,
            last_cap_hit=self.parts.journal.history.last_cap_hit(),
        )

    def _disk_facts(self) -> DiskFacts:
        bank = self.parts.supervisor.bank
        folders = (folder for folder in (self.parts.snapshots.folder, bank.files.folder) if folder.exists())
        fullest = min(map(shutil.disk_usage, folders), key=lambda usage: usage.free)
        return DiskFacts(free=fullest.free, total=fullest.total, bank_size=bank.size())


def _current_memories(bank: BankFacts, runner: RunnerFacts) -> int:
    collection, lite = bank.collection(runner.collection), runner.mode == Mode.LITE
    rows = sum(each.memories + lite * each.raw for each in (collection.namespaces if collection else ()))
    return rows + sum(count.schemas for count in (runner.graph.schemas if runner.graph else ()))
