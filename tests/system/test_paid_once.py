"""A good answer is paid for once, a spend limit holds, and one bad write hurts no other: on real sidecars."""

import contextlib
import os
import signal
import sqlite3
import threading
import time
from dataclasses import dataclass, field, replace

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.demo.replies import Refusal
from fleetmem.protocol.requests import GetEvents, GetUsage
from tests.support import faults
from tests.support.fleet import running_fleet
from tests.support.tools import NEWEST_IN_CI
from tests.support.waiting import wait_until

OLD, NEW = "The boiler supplier is Northwind.", "The boiler supplier is Contoso."


@pytest.fixture(scope="module", params=NEWEST_IN_CI)
def sidecar(request, tmp_path_factory):
    hosts = {"atlas": [f"agent{number}" for number in range(20)]}
    with running_fleet(tmp_path_factory.mktemp("paid"), version=request.param, hosts=hosts) as fleet:
        fleet.unused = iter(hosts["atlas"])
        yield fleet


@pytest.fixture
def fleet(sidecar):
    yield sidecar
    sidecar.gateway.heal()
    sidecar.drain()


@pytest.fixture
def agent(fleet):
    """Knows one fact, so that a contradiction needs two answers."""
    agent = fleet.agent(next(fleet.unused))
    agent.store(OLD)
    fleet.gateway.forget_calls()
    return agent


def paid(fleet, stage):
    return [call for call in fleet.gateway.calls_to(stage) if call.status == 200]


def kept(fleet):
    """Not the answers of a write that another test has left parked, which stay for its retry."""
    query = "SELECT stage FROM answers WHERE owner NOT IN (SELECT id FROM writes WHERE state = 'parked')"
    with contextlib.closing(sqlite3.connect(f"file:{fleet.root()}/journal.db?mode=ro", uri=True)) as db:
        return [stage for (stage,) in db.execute(query)]


def booked(fleet, agent, stage):
    rows = fleet.link().call(GetUsage()).rows
    return sum(row.calls for row in rows if (row.agent, row.stage) == (agent.agent_id, stage))


@dataclass
class RateLimit(faults.Fault):
    """Admits one call in so many seconds, and names no pause."""

    seconds: float
    admitted_at: float = 0.0
    lock: object = field(default_factory=threading.Lock)

    def spoil(self, call, draft):
        with self.lock:
            if time.monotonic() - self.admitted_at < self.seconds:
                return replace(draft, refusal=Refusal(429, "Slow down."))
            self.admitted_at = time.monotonic()
            return draft


def test_under_a_rate_limit_on_every_call_a_write_is_stored_and_nothing_is_paid_twice(fleet, agent):
    fleet.gateway.latency["extract"] = 1.0
    fleet.gateway.inject(RateLimit(1.5))
    write = fleet.ended(agent.say(NEW))
    fleet.gateway.latency.clear()
    fleet.gateway.heal()
    assert (write.state, write.attempts) == ("stored", 1) and agent.facts() == [NEW]
    assert [len(paid(fleet, stage)) for stage in ("extract", "reconcile")] == [1, 1]
    embedded = [call.prompt for call in paid(fleet, "embed")]
    assert len(embedded) == len(set(embedded))
    assert booked(fleet, agent, "extract") == 2 and kept(fleet) == []
    finished = [e.body for e in fleet.link().call(GetEvents()).events if e.body.kind == "write_finished"]
    assert finished[-1].seconds >= 1.0  # with the time of the extraction, though it was not made again


@pytest.mark.parametrize("victim", ["runner", "node"])
def test_a_crash_does_not_pay_for_the_extraction_again(fleet, agent, victim):
    hang = fleet.gateway.inject(faults.Hangs(), "reconcile", times=1)
    acknowledged = agent.say(NEW)
    assert hang.arrived.wait(60)
    if victim == "runner":
        fleet.kill_runner()
        wait_until(lambda: fleet.write(acknowledged).reason, "the write to be settled")
        hang.release()  # the answer comes when nobody waits for it
    else:
        fleet.kill_node()
        fleet.run("apply")
    assert fleet.ended(acknowledged).state == "stored" and agent.facts() == [NEW]
    assert len(paid(fleet, "extract")) == 1 and booked(fleet, agent, "extract") == 2
    assert len(paid(fleet, "reconcile")) == 1


def test_only_the_answer_that_the_runner_could_not_use_is_asked_for_again(fleet, agent):
    fleet.gateway.inject(faults.WrongShape(), "extract", times=1)
    fleet.gateway.inject(faults.WrongShape(), "reconcile", times=1)
    assert fleet.ended(agent.say(NEW)).state == "stored" and agent.facts() == [NEW]
    assert [len(paid(fleet, stage)) for stage in ("extract", "reconcile")] == [2, 2]


def test_a_reconcilers_answer_is_kept_when_the_embedder_fails_after_it(fleet, agent):
    class FailsAfterReconciling(faults.EmbeddingFault):
        struck = False

        def spoil(self, call, draft):
            if self.struck or not paid(fleet, "reconcile"):
                return draft
            self.struck = True
            return replace(draft, refusal=Refusal(429, "Slow down."))

    class Rewords(faults.ChatFault):
        def spoil(self, call, draft):
            return replace(draft, content=draft.content.replace("Contoso", "Contoso Ltd"))

    fault = fleet.gateway.inject(FailsAfterReconciling())
    fleet.gateway.inject(Rewords(), "reconcile")
    assert fleet.ended(agent.say(NEW)).state == "stored" and fault.struck
    assert agent.facts() == ["The boiler supplier is Contoso Ltd."] and len(paid(fleet, "reconcile")) == 1


def test_a_digest_that_was_rolled_back_is_made_again_from_its_kept_answers(fleet):
    agent = fleet.agent(next(fleet.unused))
    for topic in ("garden", "kitchen"):
        agent.store(" ".join(topic_facts(topic, 5)))
    fleet.gateway.forget_calls()
    fleet.gateway.inject(faults.HttpStatus(400), "embed", when="kitchen routine")
    assert "no search would find" in fleet.run("digest", expect=1).text
    first = len(paid(fleet, "digest")), len(paid(fleet, "sweep"))

    fleet.gateway.heal()
    fleet.run("digest")
    counts = {s.agent_id: s.schemas for s in fleet.report().runner.graph.schemas}
    assert counts[agent.agent_id] >= 2 and first[0] == len(paid(fleet, "digest")) > 0
    assert len({call.prompt for call in paid(fleet, "sweep")}) == len(paid(fleet, "sweep"))
    assert kept(fleet) == []


@dataclass(frozen=True)
class Context(faults.ChatFault):
    """Reads only so many tokens of a prompt, as Ollama does."""

    tokens: int

    def spoil(self, call, draft):
        if len(call.prompt) <= self.tokens * 4:
            return draft
        call.texts = [call.prompt[-self.tokens * 4 :]]
        return replace(draft, content='{"memory": []}')


def test_a_cut_prompt_waits_and_is_stored_once_the_context_is_raised(fleet, agent):
    fleet.gateway.inject(Context(1024))
    acknowledged = agent.say(NEW)
    fleet.wait_for(lambda report: report.meter.outage, "the cut to be noticed")
    check = fleet.checks()["llm"]
    assert check["status"] == "fail" and "OLLAMA_CONTEXT_LENGTH" in check["fix"]
    fleet.inventory["sidecar"]["llm"]["max_output_tokens"] = 48000
    assert "OLLAMA_CONTEXT_LENGTH" in fleet.run("apply", expect=1).text
    del fleet.inventory["sidecar"]["llm"]["max_output_tokens"]
    fleet.save()
    assert fleet.write(acknowledged).attempts == 0 and len(paid(fleet, "extract")) == 1

    fleet.gateway.heal()
    assert fleet.ended(acknowledged).state == "stored" and agent.facts() == [NEW]
    assert fleet.report().meter.outage is None


@pytest.mark.long
@pytest.mark.parametrize("stage", ["embed", "extract"])
def test_a_text_that_breaks_the_gateway_is_parked_after_a_few_tries(fleet, agent, stage):
    fleet.gateway.inject(faults.HttpStatus(500), stage, when=f"zebra {stage}")
    bad, good = agent.say(f"The zebra {stage} name is Stripes."), agent.say(NEW)
    assert (fleet.ended(bad).state, fleet.ended(good).state) == ("parked", "stored")
    assert sum(call.status == 500 for call in fleet.gateway.calls) <= 7


@pytest.mark.long
def test_a_write_that_kills_the_runner_is_parked_and_the_one_beside_it_is_stored(fleet, agent):
    class KillsRunner(faults.Fault):
        def spoil(self, call, draft):
            os.kill(fleet.report().runner_pid, signal.SIGKILL)
            return replace(draft, refusal=Refusal(0, "dropped"))

    class Slow(faults.Fault):
        def spoil(self, call, draft):
            time.sleep(17)  # longer than an abandoned call is awaited
            return draft

    fleet.gateway.inject(Slow(), "extract", when="Contoso")
    fleet.gateway.inject(KillsRunner(), "extract", when="zebra")
    innocent, killer = agent.say(NEW), fleet.agent(next(fleet.unused)).say("The zebra name is Stripes.")
    assert fleet.ended(innocent).state == "stored"
    parked = wait_until(lambda: (w := fleet.write(killer)).state == "parked" and w, "the parking", 600)
    assert "the runner died" in parked.reason
