"""Five agents write to two real sidecars while everything around them breaks."""

import contextlib
import http.client
import json
import os
import random
import signal
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetmem.protocol.requests import ListWrites, RetryWrite
from tests.support import faults
from tests.support.store_reader import read_stores
from tests.support.waiting import wait_until

VERSIONS = {"old": "1.2.21", "new": "2.0.6"}
AGENTS = {"old": ["ops", "main"], "new": ["scout", "clerk", "cook"]}
TOPICS = ("garden", "boiler", "piano", "kayak", "pantry", "attic", "laptop", "bicycle")
ASPECTS = ("budget", "colour", "supplier", "schedule", "location", "keeper")
GATEWAY_FAULTS = {
    "thinks past the cap": lambda: faults.Thinks(20_000),
    "cut JSON": faults.CutShortOfCap,
    "empty answer": faults.Empty,
    "not JSON": faults.NotJson,
    "wrong shape": faults.WrongShape,
    "only reasoning": faults.OnlyReasoning,
    "gateway's own cap": lambda: faults.OwnCap(8),
    "max_tokens refused": faults.RejectsMaxTokens,
    "cap refused": lambda: faults.RejectsCapAbove(8192),
    "dimensions refused": faults.RejectsDimensions,
    "wrong width": lambda: faults.WrongWidth(1024),
    "401": lambda: faults.HttpStatus(401),
    "429": lambda: faults.HttpStatus(429, retry_after=1),
    "500": lambda: faults.HttpStatus(500),
    "dropped connection": faults.DropsConnection,
}


class Traffic:
    """One agent's writes. Like a careful client, it repeats a write under its key until it is acknowledged."""

    def __init__(self, name, client, seed):
        self.name, self.client = name, client
        self.acknowledged = []  # (write id, facts)
        self._random = random.Random(f"{seed} {name}")

    def write(self, count):
        for _ in range(count):
            number = len(self.acknowledged)
            subjects = {
                f"{self._random.choice(TOPICS)} {self._random.choice(ASPECTS)}" for _ in range(1 + number % 2)
            }
            facts = [f"The {subject} is {self.name}{number}." for subject in sorted(subjects)]
            self.acknowledged.append((wait_until(lambda: self._send(facts, number), "the gate", 600), facts))  # noqa: B023

    def _send(self, facts, number):
        with contextlib.suppress(OSError, http.client.HTTPException):  # the node is dead
            return self.client.say(" ".join(facts), {"Idempotency-Key": str(number)})["request_id"]


class Saboteur:
    def __init__(self, fleet, seed):
        self.fleet, self.gateway = fleet, fleet.gateway
        self.random = random.Random(seed)
        self.done = Counter()
        self.controller = fleet.start("run")
        self.background = []

    def strikes(self, count):
        """Every kind comes once before any comes twice."""
        kinds = [*GATEWAY_FAULTS, "gateway down", "window", "kill controller", "kill node in a window"]
        kinds += ["kill runner", "kill node"] * (3 if count > 30 else 2)
        rounds = (self.random.sample(kinds, len(kinds)) for _ in range(count))
        return [kind for shuffled in rounds for kind in shuffled][:count]

    def strike(self, kind):
        host = self.random.choice(list(VERSIONS))
        time.sleep(self.random.uniform(0, 0.3))  # a random moment, not a wait
        if kind in GATEWAY_FAULTS:
            fault = GATEWAY_FAULTS[kind]()
            stage = self.random.choice(sorted(fault.stages & {"extract", "reconcile", "embed"}))
            self.gateway.inject(fault, stage, times=self.random.randint(1, 3))
        else:
            getattr(self, kind.replace(" ", "_"))(host)
        self.done[kind] += 1

    def gateway_down(self, _):
        self.gateway.stop()
        reports = (self.fleet.report(host) for _ in iter(int, 1) for host in VERSIONS)
        wait_until(
            lambda: (report := next(reports)).meter.outage or not report.journal.queued,
            "the outage to be met",
        )
        self.gateway.start()

    def window(self, host):
        self.background.append(self.fleet.start("digest", "--limit", host))
        process = self.background[-1]
        link = self.fleet.link(host)
        wait_until(lambda: link.observe().report.window or process.poll() is not None, "a window", 600)

    def kill_controller(self, host):
        self.window(host)
        for process in (self.controller, self.background[-1]):
            process.kill()
        self.controller.wait()
        self.controller = self.fleet.start("run")

    def kill_runner(self, host):
        with contextlib.suppress(ProcessLookupError):  # a window has just stopped it
            os.kill(
                self.fleet.wait_for(lambda report: report.runner_pid, "a runner", host).runner_pid,
                signal.SIGKILL,
            )

    def kill_node(self, host):
        self.fleet.kill_node(host)
        wait_until(
            lambda: self.fleet.run("apply", "--limit", host, expect=None).code == 0, "apply to succeed", 600
        )

    def kill_node_in_a_window(self, host):
        self.window(host)
        steps = self.random.randint(2, 7)
        self.fleet.wait_for(lambda r: not r.window or len(r.window.steps) >= steps, "a later step", host, 600)
        self.kill_node(host)


def problems_in_store(rows, traffic, parked):
    """The independent checker: what the agents were told, against what Chroma holds."""
    stored = defaultdict(list)
    for row in rows:
        if row["layer"] == "l2_fact":
            stored[row["user_id"], row["agent_id"], row["content"]].append(row)
    problems = []
    for agent in traffic:
        histories = defaultdict(list)
        for write_id, facts in agent.acknowledged:
            for fact in facts:
                copies = stored.pop((f"sam-{agent.name}", agent.name, fact), [])
                if len(copies) != (write_id not in parked):
                    problems.append(f"{fact} is there {len(copies)} times (parked: {write_id in parked})")
                histories[fact.split(" is ")[0]] += copies
        for subject, history in histories.items():
            for older, newer in zip(history, [*history[1:], None], strict=True) if history else ():
                successors = json.loads(older.get("superseded_by") or "[]")
                if successors != ([newer["node_id"]] if newer else []) or (
                    older["status"] == "active"
                ) == bool(newer):
                    problems.append(f"{agent.name}: {subject} is out of order at {older['content']}")
    return problems + [f"nobody in {user}/{agent} wrote: {fact}" for user, agent, fact in stored]


@pytest.mark.timeout(5400)
@pytest.mark.parametrize(
    ("writes", "strikes", "seed"),
    [pytest.param(230, 23, 1, id="short"), pytest.param(2000, 200, 2, id="long", marks=pytest.mark.long)],
)
def test_every_acknowledged_fact_is_stored_once_whatever_breaks(make_fleet, writes, strikes, seed):
    fleet = make_fleet(version=VERSIONS["old"], hosts={"old": AGENTS["old"]})
    fleet.add_host("new", AGENTS["new"], VERSIONS["new"])
    fleet.gateway.latency.update(extract=0.05, reconcile=0.05, digest=0.2)
    fleet.run("apply")
    traffic = [Traffic(name, fleet.agent(name), seed) for name in fleet.inventory["agents"]]
    saboteur, started = Saboteur(fleet, seed), time.monotonic()

    with ThreadPoolExecutor(len(traffic)) as pool:
        for kind in saboteur.strikes(strikes):
            writing = [pool.submit(agent.write, writes // strikes // len(traffic)) for agent in traffic]
            saboteur.strike(kind)
            for agent in writing:
                agent.result()
            for host in VERSIONS:  # a short backlog keeps both sidecars busy when the next fault comes
                fleet.wait_for(lambda report: report.journal.queued < 25, "the backlog to shrink", host, 900)
    for process in saboteur.background:
        fleet.finish(process, expect=None)
    fleet.gateway.heal()
    parked, retried = {}, 0
    for host in VERSIONS:
        link = fleet.link(host)
        fleet.drain(host, 900)
        for write in link.call(ListWrites(states=["parked"])).writes:
            retried += len(link.call(RetryWrite(id=write.id)).writes)
        fleet.drain(host, 900)
        parked |= {write.id: write.reason for write in link.call(ListWrites(states=["parked"])).writes}
    fleet.run("down")

    stores = [read_stores(fleet.data_dir(host) / "data", version) for host, version in VERSIONS.items()]
    rows = [row for found in stores for row in found["rows"]]
    facts = sum(len(facts) for agent in traffic for _, facts in agent.acknowledged)
    print(
        f"\n{writes} writes, {facts} facts, {time.monotonic() - started:.0f} s; faults: {dict(saboteur.done)}"
    )
    print(f"{retried} parked and retried, {len(parked)} parked at the end")
    assert sum(len(agent.acknowledged) for agent in traffic) == writes
    assert problems_in_store(rows, traffic, parked) == []
    assert set(parked.values()) <= {"it contradicts a newer fact"}
    assert sum(row["layer"] == "l1_raw" for row in rows) == writes - len(parked)
