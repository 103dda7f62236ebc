"""Five agents write to two real sidecars while everything around them breaks, their disks included."""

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

from fleetmem.errors import FleetmemError
from fleetmem.protocol.requests import ListWrites, RetryWrite
from tests.support import faults
from tests.support.fleet import request
from tests.support.s3 import is_level, lose_disk
from tests.support.store_reader import read_stores
from tests.support.stores import STORES, rows_in_store, server_for, use_store
from tests.support.waiting import wait_until

VERSIONS = {"old": "1.2.21", "new": "2.0.6"}
AGENTS = {"old": ["ops", "main"], "new": ["scout", "clerk", "cook"]}
TOPICS = ("garden", "boiler", "piano", "kayak", "pantry", "attic", "laptop", "bicycle")
ASPECTS = ("budget", "colour", "supplier", "schedule", "location", "keeper")
DOOMED = "secret"
GRACE = 2.0  # what was acknowledged this long before a loss must survive it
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
        self.deletes = {}  # by fact: the delete's id, or None if its answer was lost
        self.times = {}  # when each write and delete was acknowledged
        self._random = random.Random(f"{seed} {name}")

    def write(self, count, link):
        self._delete_one(link)
        for _ in range(count):
            number = len(self.acknowledged)
            subjects = {
                f"{self._random.choice(TOPICS)} {self._random.choice(ASPECTS)}" for _ in range(1 + number % 2)
            }
            facts = [f"The {subject} is {self.name}{number}." for subject in sorted(subjects)]
            if number % 8 == 0:
                facts = [f"The {self.name}{number} {DOOMED} is {self.name}{number}."]
            write_id = wait_until(lambda: self._send(facts, number), "the gate", 600)  # noqa: B023
            self.times[write_id] = time.monotonic()
            self.acknowledged.append((write_id, facts))

    def _delete_one(self, link):
        """By an id that it has just seen on a stored write, since one of an open attempt may yet be undone."""
        due = [
            (i, facts[0])
            for i, facts in self.acknowledged
            if DOOMED in facts[0] and facts[0] not in self.deletes
        ]
        with contextlib.suppress(OSError, http.client.HTTPException, FleetmemError):  # the node is dead
            known = ((write, fact) for i, fact in due for write in link.call(ListWrites(id=i)).writes)
            stored = (fact for write, fact in known if write.state == "stored")  # a disk may have taken it
            if not (fact := next(stored, None)):
                return
            listed = self.client.post("list", {"user_id": self.client.user_id, "limit": 10_000}).json
            for memory in listed.get("vdb", {}).get("memories", ()):
                if (memory["content"], memory["layer"]) == (fact, "l2_fact"):
                    self.deletes[fact] = None
                    reply = request(self.client.port, "DELETE", f"/api/v1/memories/{memory['memory_id']}")
                    self.deletes[fact] = reply.json["request_id"]
                    self.times[reply.json["request_id"]] = time.monotonic()

    def _send(self, facts, number):
        with contextlib.suppress(OSError, http.client.HTTPException):  # the node is dead
            return self.client.say(" ".join(facts), {"Idempotency-Key": str(number)})["request_id"]


class Saboteur:
    def __init__(self, fleet, seed, line, traffic, server):
        self.server = server
        self.fleet, self.gateway, self.line, self.traffic = fleet, fleet.gateway, line, traffic
        self.reachable_since = self.safe_before = 0.0
        self.lost = set()  # the writes and deletes that went with a disk
        self.wrongly_lost = []
        self.random = random.Random(seed)
        self.done = Counter()
        self.controller = fleet.start("run")
        self.background = []

    def strikes(self, count):
        """Every kind comes once before any comes twice."""
        kinds = [*GATEWAY_FAULTS, "gateway down", "window", "kill controller", "kill node in a window"]
        kinds += ["cut replica", *["kill runner", "kill node", "lose disk"] * (3 if count > 30 else 2)]
        if "store" in self.fleet.inventory["sidecar"]:  # only what a store can feel
            kinds = [
                "not JSON",
                "window",
                "kill node in a window",
                "kill node",
                "lose disk",
                *["kill runner"] * 2,
            ]
            kinds += ["kill store" if self.server else "kill runner"] * 3
        rounds = (self.random.sample(kinds, len(kinds)) for _ in range(count))
        return [kind for shuffled in rounds for kind in shuffled][:count]

    def strike(self, kind):
        host = self.random.choice(list(VERSIONS))
        time.sleep(self.random.uniform(0, 3 if kind == "lose disk" else 0.3))  # a random moment, not a wait
        if kind in GATEWAY_FAULTS:
            fault = GATEWAY_FAULTS[kind]()
            stage = self.random.choice(sorted(fault.stages & {"extract", "reconcile", "embed"}))
            self.gateway.inject(fault, stage, times=self.random.randint(1, 3))
        else:
            getattr(self, kind.replace(" ", "_"))(host)
        self.done[kind] += 1

    def cut_replica(self, _):
        self.safe_before = time.monotonic() - GRACE if self.line.state == "open" else self.safe_before
        self.line.state, self.reachable_since = "cut", float("inf")

    def mend_replica(self):
        if self.line.state == "cut":
            self.line.state, self.reachable_since = "open", time.monotonic()

    def lose_disk(self, host):
        struck = time.monotonic()
        lose_disk(self.fleet, host)
        times = {
            i: at
            for agent in self.traffic
            if agent.name in AGENTS[host]
            for i, at in list(agent.times.items())
        }
        # A write that had to reach the replica takes all earlier ones with it.
        due = [at for at in times.values() if self.reachable_since < at < struck - GRACE]
        safe = max(due, default=self.safe_before)
        self.mend_replica()

        def recovered():
            said = self.fleet.run("recover", host, "--yes", expect=None)
            assert "--partial" not in said.text, said.text
            return said.code == 0 or self.fleet.run("apply", "--limit", host, expect=None).code == 0

        wait_until(recovered, "the recovery", 600)
        known = {write.id for write in self.fleet.link(host).call(ListWrites()).writes}
        gone = times.keys() - known - self.lost
        self.wrongly_lost += [f"{i}, {struck - times[i]:.1f} s old" for i in gone if times[i] <= safe]
        self.lost |= gone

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

    def kill_store(self, _):
        """A server stays away until a node has met its outage."""
        self.server.kill()
        self.fleet.wait_for(lambda report: report.runner and report.runner.store.problem, "the outage", "new")
        self.server.start()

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


def problems_in_store(rows, traffic, absent):
    """The independent checker: what the agents were told, against what the store holds.

    `absent` are the writes and deletes that are parked, or that a disk took in its last seconds.
    """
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
                deleted = fact in agent.deletes and agent.deletes[fact] not in absent
                expected = {0} if write_id in absent or deleted else {1}
                if len(copies) not in ({0, 1} if agent.deletes.get(fact, "") is None else expected):
                    problems.append(f"{fact} is there {len(copies)} times (deleted: {deleted})")
                histories[fact.split(" is ")[0]] += copies
        for subject, history in histories.items():
            for older, newer in zip(history, [*history[1:], None], strict=True) if history else ():
                successors = json.loads(older.get("superseded_by") or "[]")
                if successors != ([newer["node_id"]] if newer else []) or (
                    older["status"] == "active"
                ) == bool(newer):
                    problems.append(f"{agent.name}: {subject} is out of order at {older['content']}")
    return problems + [f"nobody in {user}/{agent} wrote: {fact}" for user, agent, fact in stored]


@pytest.fixture
def server(store, tmp_path):
    with server_for(store, tmp_path / "server") as running:
        yield running


@pytest.mark.timeout(5400)
@pytest.mark.parametrize(
    ("writes", "strikes", "seed", "store"),
    [
        pytest.param(260, 26, 1, None, id="short"),
        pytest.param(2320, 232, 2, None, id="long", marks=pytest.mark.long),
        *(pytest.param(150, 10, 3, store, id=store, marks=pytest.mark.long) for store in STORES[1:]),
    ],
)
def test_every_acknowledged_fact_is_stored_once_whatever_breaks(
    make_fleet, s3, line, server, writes, strikes, seed, store
):
    fleet = make_fleet(version=VERSIONS["old"], hosts={"old": AGENTS["old"]})
    fleet.add_host("new", AGENTS["new"], VERSIONS["new"])
    if store:
        use_store(fleet, store, server)
    fleet.gateway.latency.update(extract=0.05, reconcile=0.05, digest=0.2)
    s3.give_to(fleet, line)
    fleet.inventory["hosts"]["new"]["replica"] = {"passphrase": "env:PASSPHRASE"}
    fleet.run("apply")
    for host in VERSIONS:
        fleet.wait_for(is_level, "the first snapshot to be in the replica", host)
    links = {agent: fleet.link(host) for host, agents in AGENTS.items() for agent in agents}
    traffic = [Traffic(name, fleet.agent(name), seed) for name in fleet.inventory["agents"]]
    saboteur, started = Saboteur(fleet, seed, line, traffic, server), time.monotonic()

    each = writes // strikes // len(traffic)
    with ThreadPoolExecutor(len(traffic)) as pool:
        for kind in saboteur.strikes(strikes):
            writing = [pool.submit(agent.write, each, links[agent.name]) for agent in traffic]
            saboteur.strike(kind)
            if kind != "cut replica" and saboteur.random.random() < 0.5:
                saboteur.mend_replica()
            for agent in writing:
                agent.result()
            for host in VERSIONS:  # a short backlog keeps both sidecars busy when the next fault comes
                fleet.wait_for(lambda report: report.journal.queued < 25, "the backlog to shrink", host, 900)
    for process in saboteur.background:
        fleet.finish(process, expect=None)
    fleet.gateway.heal()
    saboteur.mend_replica()
    parked, retried = {}, 0
    for host in VERSIONS:
        link = fleet.link(host)
        fleet.drain(host, 900)
        for write in link.call(ListWrites(states=["parked"])).writes:
            retried += len(link.call(RetryWrite(id=write.id)).writes)
        fleet.drain(host, 900)
        parked |= {write.id: write.reason for write in link.call(ListWrites(states=["parked"])).writes}
    fleet.run("down")

    rows = []
    for host, version in VERSIONS.items():
        rows += (
            rows_in_store(fleet, host).values()
            if store
            else read_stores(fleet.data_dir(host) / "data", version)["rows"]
        )
    facts = sum(len(facts) for agent in traffic for _, facts in agent.acknowledged)
    print(
        f"\n{writes} writes, {facts} facts, {time.monotonic() - started:.0f} s; faults: {dict(saboteur.done)}"
    )
    print(f"{retried} parked and retried, {len(parked)} parked at the end")
    deletes = sum(len(agent.deletes) for agent in traffic)
    print(
        f"{deletes} deletes; {len(saboteur.lost)} lost within {GRACE} s of a disk, or with the replica cut off"
    )
    assert sum(len(agent.acknowledged) for agent in traffic) == writes
    assert saboteur.wrongly_lost == [] and any(agent.deletes for agent in traffic)
    absent = parked.keys() | saboteur.lost
    assert problems_in_store(rows, traffic, absent) == []
    assert set(parked.values()) <= {"it contradicts a newer fact"}
    assert sum(row["layer"] == "l1_raw" for row in rows) == sum(
        write_id not in absent for agent in traffic for write_id, _ in agent.acknowledged
    )
