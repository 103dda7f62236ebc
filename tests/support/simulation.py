"""The real controller over made-up nodes and a made-up clock, for what would take a year to happen."""

import dataclasses
import json
import random
import time
from datetime import UTC, datetime

import pytest

from fleetmem import __version__
from fleetmem.protocol import report as facts
from fleetmem.protocol import requests
from fleetmem.protocol.events import CapHit, Event, Usage, Work, WriteFinished
from fleetmem.protocol.observation import Observation, Process
from fleetmem.protocol.report import IndexFacts, Proof, Proofs
from fleetmem.protocol.spec import Applied
from fleetmem.protocol.windows import Outcome, WindowKind, WindowRecord

KEY = "vault:secret/gateway#key"
START = datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp()


class SimulatedNode:
    """Healthy, until a test changes it. `facts` overrides fields of the report."""

    def __init__(self, spec, clock):
        self.spec, self.clock, self.born = spec, clock, clock()
        self.facts, self.secrets = {}, {}
        self.events, self.usage, self.windows = [], [], []
        self.unreachable, self.running, self.downed, self.wiped = None, True, False, False
        self.before_answering, self.service, self.lost = lambda: None, None, None
        self.digests, self.digest_error, self.memories = 0, None, 100
        self.deep_looks, self.deep_look_error, self.last_deep_look_at = 0, None, None
        self.broken = set()  # the trials that the next deep look will see fail
        self.proofs = Proofs(embedder=self._trial("embedder"), extraction=self._trial("extraction"))

    def happens(self, body):
        self.events.append(Event(seq=len(self.events) + 1, at=self.clock(), body=body))

    def writes(self, *seconds, work=Work.RECONCILED):
        for one in seconds:
            self.happens(
                WriteFinished(agent=None, work=work, seconds=one, models_key=self.spec.sidecar.models_key)
            )

    def change(self, part, **values):
        """Overrides fields inside one part of the report, such as `runner`."""
        self.facts[part] = getattr(self.report(), part).model_copy(update=values)

    def digest(self):
        now, error = self.clock(), self.digest_error
        outcome = Outcome.FAILED if error else Outcome.DIGESTED
        self.digests += 1
        window = WindowRecord(
            id=f"w{self.digests}",
            kind=WindowKind.DIGEST,
            started=now,
            ended=now,
            outcome=outcome,
            reason=error,
        )
        self.windows = [window.model_copy(update={"ok": not error}), *self.windows[:99]]
        return self.windows[0]

    def deep_look(self):
        self.deep_looks += 1
        if self.deep_look_error:
            raise self.deep_look_error
        self.last_deep_look_at = self.clock()
        trials = {name: self._trial(name) for name in ("embedder", "extraction", "canary")}
        self.proofs = Proofs(**trials, deep_look_at=self.clock())
        return requests.CanaryResult(passed=self.proofs.canary.passed, evidence="a trial")

    def _trial(self, name):
        return Proof(passed=name not in self.broken, at=self.clock(), evidence="a trial")

    def report(self):
        now, sidecar = self.clock(), self.spec.sidecar
        llm, embedder, dims = sidecar.llm.model, sidecar.embedder.model, sidecar.embedder.dims
        ids = [{"user_id": agent.user_id, "agent_id": agent.agent_id} for agent in self.spec.agents]
        counts = [
            facts.NamespaceCount(**one, memories=self.memories // n, undigested=0)
            for n, one in enumerate(ids, 1)
        ]
        collection = facts.Collection(name=sidecar.chroma_collection, dims=dims, rows=999, namespaces=counts)
        healthy = facts.NodeReport(
            release=__version__,
            at=now,
            started_at=self.born,
            node_pid=811,
            runner_pid=815,
            state=facts.NodeState.SERVING,
            spec=self.spec,
            applied_at=self.born,
            installed_at=self.born,
            data_dir="/bank",
            runner=facts.RunnerFacts(
                version=sidecar.version,
                mode=sidecar.mode,
                llm_model=llm,
                embedder_model=embedder,
                dims=dims,
                collection=sidecar.chroma_collection,
                data_dir="/bank",
                index=IndexFacts(rows=999, sampled=20),
                graph=facts.GraphFacts(
                    dims=dims, schemas=[facts.SchemaCount(**one, schemas=3) for one in ids]
                ),
            ),
            bank=facts.BankFacts(collections=[collection], embedder_model=embedder),
            meter=facts.MeterFacts(
                llm=facts.ModelSeen(asked=llm, first_named=llm, named=llm, at=now),
                embedder=facts.ModelSeen(
                    asked=embedder, first_named=embedder, named=embedder, at=now, width=dims
                ),
            ),
            journal=facts.JournalFacts(
                id="j",
                queued=0,
                parked=0,
                parked_undeclared=0,
                oldest_queued_at=None,
                size=10**5,
                size_limit=10**9,
            ),
            searches=facts.SearchFacts(),
            catalog=facts.CatalogFacts(memories=3),
            disk=facts.DiskFacts(free=10**11, total=2 * 10**11, bank_size=10**8),
            last_window=next((window.id for window in self.windows), None),
            last_digest=next((window for window in self.windows if window.kind == "digest"), None),
            last_good_digest_at=next((window.ended for window in self.windows if window.ok), None),
            last_snapshot_at=next((window.started for window in self.windows), None),
            last_deep_look_at=self.last_deep_look_at,
            proofs=self.proofs,
        )
        return healthy.model_copy(update=self.facts)

    def call(self, request):
        match request:
            case requests.GetReport():
                return self.report()
            case requests.Inject():
                self.secrets |= request.secrets
                return requests.Done()
            case requests.GetEvents():
                left = self.events[request.after :]
                return requests.Events(
                    journal_id="j", events=left[: request.limit], more=len(left) > request.limit
                )
            case requests.GetUsage():
                return requests.UsageRows(rows=[row for row in self.usage if row.hour >= request.since])
            case requests.GetWindows():
                return requests.Windows(windows=[w for w in self.windows if w.started >= request.since])
            case requests.RunCanary():
                return self.deep_look()
        raise AssertionError(f"a simulated node does not take {request.op}")

    def observe(self):
        return self.observe_with()[0]

    def observe_with(self, *asked):
        self.before_answering()
        if self.unreachable:
            return Observation(host=self.spec.name, unreachable=self.unreachable), None
        installed = Applied(
            spec=self.spec, runner_python="python", applied_at=self.born, installed_at=self.born
        )
        seen = Observation(
            host=self.spec.name,
            installation=None if self.wiped else installed,
            downed=self.downed,
            lost=self.lost,
        )
        if not self.running:
            return seen, None
        answered = {
            "report": self.report(),
            "service": self.service,
            "port_holder": Process(pid=811, command="python -m fleetmem.node"),
        }
        return seen.model_copy(update=answered), [self.call(request) for request in asked]


@dataclasses.dataclass
class _SimulatedFleet:
    inventory: object
    secrets: object

    def link(self, host):
        return self.secrets.nodes[host.name]


class Simulation:
    """`told` collects what the controller logs, which includes a line for each notice."""

    def __init__(self, folder, hosts=("atlas",), notify=(), start=START, clock=None, **policies):
        from fleetmem.controller.state.grants import Grants
        from fleetmem.inventory.load import load_inventory

        self.now, self.folder, self.told = start, folder, []
        self.clock = clock or (lambda: self.now)
        self.vault, self.vault_error = {KEY: "sk-the-first-key"}, None
        self.inventory_file, self.state_folder = folder / "inventory.yaml", folder / "state"
        sidecar = {
            "version": "2.0.6",
            "mode": "ultra",
            "llm": {"model": "deepseek-v4-pro", "base_url": "http://127.0.0.1:9/v1", "api_key": KEY},
            "embedder": {"model": "qwen3-embedding-8b", "dims": 4096},
        }
        self.keys = {
            "version": 1,
            "user": "sam",
            "sidecar": sidecar,
            "hosts": {name: {"root": f"/sim/{name}", "port": 20000 + n} for n, name in enumerate(hosts)},
            "agents": {f"{role}-{name}": {"host": name} for name in hosts for role in ("ops", "notes")},
            **({"notify": list(notify)} if notify else {}),
        }
        self.write_inventory()
        (folder / "policies").mkdir()
        for name, keys in {"digest": {"timezone": "Europe/Berlin"}, **policies}.items():
            (folder / "policies" / f"{name}.yaml").write_text(json.dumps(keys))
        inventory = load_inventory(self.inventory_file)
        Grants(inventory, self.state_folder).record(inventory.hosts.values(), ())  # as `apply` does
        specs = {name: host.spec for name, host in inventory.hosts.items()}
        self.nodes = {name: SimulatedNode(spec, self.clock) for name, spec in specs.items()}
        self.state = None
        self.restart()

    def write_inventory(self):
        self.inventory_file.write_text(json.dumps(self.keys))

    def resolve(self, references):
        if self.vault_error:
            raise self.vault_error
        return {reference: self.vault[reference] for reference in references}

    def restart(self):
        from fleetmem.daemon.daemon import Daemon
        from fleetmem.daemon.inventory_source import InventorySource
        from fleetmem.daemon.state.state import State

        self.close()
        self.state = State(self.state_folder)
        self.state.run("PRAGMA synchronous = OFF")
        self.daemon = Daemon(
            InventorySource(self.inventory_file),
            self.state,
            self.told.append,
            self.clock,
            lambda inventory: _SimulatedFleet(inventory, self),
            lambda fleet, hosts, kind, progress: {
                host.name: self.nodes[host.name].digest() for host in hosts
            },
        )

    def passes(self, count=2, every=30):
        """Returns the notices of these passes, such as "firing: drift on atlas"."""
        before = len(self.told)
        for _ in range(count):
            self.now += every
            self.daemon.take_pass()
            self.daemon.rounds.wait()
            self.daemon.jobs.wait()
            self.daemon.dispatch.wait()
        notices = (line for line in self.told[before:] if line.startswith(("firing", "reminder", "resolved")))
        return [": ".join(line.split(": ")[:2]) for line in notices]

    def retire(self, host):
        del self.keys["hosts"][host], self.keys["agents"][f"ops-{host}"], self.keys["agents"][f"notes-{host}"]
        self.write_inventory()

    def catch_up(self):
        """A pass at the real time, which is what the status page goes by."""
        return self.passes(1, every=time.time() - self.now)

    def alert(self, name):
        (alert,) = (alert for alert in self.state.firing() if alert.finding.name == name)
        return alert

    def close(self):
        if self.state:
            self.daemon.dispatch.wait()
            self.state.close()


@pytest.fixture
def simulate(tmp_path):
    made = []

    def make(*hosts, **more):
        made.append(Simulation(tmp_path, hosts or ("atlas",), **more))
        return made[-1]

    yield make
    for simulation in made:
        simulation.close()


@pytest.fixture
def after_a_week(simulate):
    """Three hosts after a healthy week that ends now."""
    rng, step = random.Random(0), 2 * 3600
    sim = simulate("atlas", "nas", "pi", start=time.time() - 84 * step, alerts={"interval": "2s"})
    for _ in range(84):
        for node in sim.nodes.values():
            node.writes(rng.uniform(13, 30))
            node.memories += rng.randrange(9)
            node.change("journal", queued=rng.choice([0, 0, 0, 0, 1, 1, 3]))
            spent = {"input_tokens": 9000, "output_tokens": 4000, "cost": rng.uniform(0.002, 0.03)}
            node.usage.append(
                Usage(hour=sim.now // 3600 * 3600 + step, agent="ops", stage="extract", **spent)
            )
        assert sim.passes(1, every=step) == []
    return sim


def sicken(sim):
    sim.nodes["atlas"].writes(2.1, 1.6, 2.4, 1.9, 2.8, 1.4)
    sim.nodes["nas"].change("runner", mode="pro")
    sim.nodes["nas"].happens(
        CapHit(agent="ops-nas", stage="reconcile", cap=16000, recovered=True, owner="fleetmem")
    )
    sim.passes(2, every=1)
