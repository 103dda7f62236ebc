"""Every way in which Hy-Memory answers 200 and stores nothing, met by a real sidecar of each version."""

import itertools
import time

import pytest

from fleetmem.protocol.requests import GetEvents
from tests.support import faults
from tests.support.fleet import DIMS, Agent, request, running_fleet
from tests.support.tools import HY_VERSIONS
from tests.support.waiting import wait_until


@pytest.fixture(scope="module", params=HY_VERSIONS)
def sidecar(request, tmp_path_factory):
    hosts = {"atlas": [f"agent{number}" for number in range(60)]}
    with running_fleet(tmp_path_factory.mktemp("verdicts"), version=request.param, hosts=hosts) as fleet:
        fleet.unused = iter(hosts["atlas"])
        yield fleet


@pytest.fixture
def fleet(sidecar):
    yield sidecar
    sidecar.gateway.heal()
    sidecar.gateway.start()
    sidecar.drain()


@pytest.fixture
def agent(fleet):
    """An agent of its own that knows one fact, so that a contradiction reaches the reconciler."""
    agent = fleet.agent(next(fleet.unused))
    agent.first = agent.store("The boiler supplier is Northwind.")
    fleet.gateway.forget_calls()
    return agent


CONTRADICTION = (
    "The boiler supplier is Contoso. The boiler budget is modest. Remind me to bleed the radiators."
)
BEFORE = ["The boiler supplier is Northwind."]
AFTER = ["The boiler budget is modest.", "The boiler supplier is Contoso."]


def contents(agent):
    return sorted(memory["content"] for memory in agent.memories())


def cap_hits(fleet, agent):
    bodies = [event.body for event in fleet.link().call(GetEvents()).events]
    return [body for body in bodies if body.kind == "cap_hit" and body.agent == agent.agent_id]


def test_small_talk_and_a_duplicate_are_honestly_nothing_to_store(fleet, agent):
    assert fleet.write(agent.first).state == "stored"
    assert fleet.ended(agent.say("Thanks, bye!")).state == "nothing_to_store"
    assert fleet.ended(agent.say(BEFORE[0])).state == "nothing_to_store"
    assert fleet.ended(agent.say("My name is Sam.")).state == "stored"
    assert agent.facts() == BEFORE


@pytest.mark.parametrize("stage", ["extract", "reconcile"])
@pytest.mark.parametrize(
    "fault", [faults.Empty(), faults.NotJson(), faults.WrongShape(), faults.OwnCap(20)], ids=repr
)
def test_a_write_with_an_unusable_answer_is_undone_and_parked(fleet, agent, stage, fault):
    fleet.gateway.inject(fault, stage)
    acknowledged = agent.say(CONTRADICTION)

    write = fleet.ended(acknowledged)

    assert (write.state, write.attempts) == ("parked", 3)
    assert contents(agent) == BEFORE
    if isinstance(fault, faults.OwnCap):
        assert "the gateway's own cap" in write.reason
        assert {(hit.owner, hit.recovered) for hit in cap_hits(fleet, agent)} == {("gateway", False)}


@pytest.mark.parametrize("stage", ["extract", "reconcile"])
@pytest.mark.parametrize("fault", [faults.Thinks(20_000), faults.CutShortOfCap()], ids=repr)
def test_a_cut_answer_is_asked_for_again_with_a_higher_cap(fleet, agent, stage, fault):
    fleet.gateway.inject(fault, stage, times=None if isinstance(fault, faults.Thinks) else 1)

    write = fleet.ended(agent.say(CONTRADICTION))

    assert (write.state, write.attempts) == ("stored", 1)
    assert agent.facts() == AFTER
    assert [call.cap for call in fleet.gateway.calls_to(stage)] == [16_000, 32_000]
    assert [(hit.stage, hit.recovered) for hit in cap_hits(fleet, agent)] == [(stage, True)]


@pytest.mark.parametrize(
    ("stage", "fault"),
    [
        *itertools.product(
            ["extract", "reconcile", "embed"], [faults.HttpStatus(401), faults.HttpStatus(500)]
        ),
        ("reconcile", faults.HttpStatus(429)),
        ("extract", faults.OnlyReasoning()),
        ("reconcile", faults.DropsConnection()),
        ("embed", faults.WrongWidth(1024)),
    ],
    ids=str,
)
def test_an_outage_keeps_the_write_in_the_journal_and_costs_it_no_attempt(fleet, agent, stage, fault):
    fleet.gateway.inject(fault, stage)
    acknowledged = agent.say(
        f"{CONTRADICTION} Bye, {agent.agent_id}!"
    )  # new text, or its vector would be cached

    write = wait_until(lambda: (w := fleet.write(acknowledged)).reason and w, "a failed delivery")

    assert write.state in ("queued", "delivering") and write.attempts == 0
    fleet.gateway.heal()
    assert fleet.ended(acknowledged).attempts == 1
    assert contents(agent) == sorted([*AFTER, "Remind me to bleed the radiators."])


def test_an_embedder_that_fails_after_extraction_leaves_nothing_half_stored(fleet, agent):
    held = fleet.gateway.inject(faults.Hangs(), "reconcile")
    acknowledged = agent.say(CONTRADICTION)
    assert held.arrived.wait(120)
    fleet.gateway.stop()

    wait_until(lambda: fleet.write(acknowledged).reason, "a failed delivery")

    wait_until(lambda: contents(agent) == BEFORE, "the attempt to be undone")
    fleet.gateway.heal()
    fleet.gateway.start()
    assert fleet.ended(acknowledged).attempts == 1
    assert agent.facts() == AFTER


def test_nothing_is_sent_until_retry_after_has_passed(fleet, agent):
    fleet.gateway.inject(faults.HttpStatus(429, retry_after=3), "extract", times=1)
    started = time.monotonic()

    assert fleet.ended(agent.say(CONTRADICTION)).state == "stored"

    assert time.monotonic() - started >= 3
    assert [call.status for call in fleet.gateway.calls_to("extract")] == [429, 200]


def test_a_parked_write_blocks_nobody_and_can_be_retried_or_dropped(fleet, agent):
    fleet.gateway.inject(faults.HttpStatus(400), "extract", when="The vault code")
    poisoned, doomed = agent.say("The vault code is seven."), agent.say("The vault code word is swordfish.")
    assert fleet.ended(agent.say("The kettle colour is red.")).state == "stored"

    listed = {write["id"]: write for write in fleet.run("writes", "list", "--json").json["writes"]}
    assert {"host": "atlas", "agent": agent.agent_id, "state": "parked", "attempts": 3}.items() <= listed[
        poisoned["request_id"]
    ].items()
    fleet.gateway.heal()
    assert "--yes" in fleet.run("writes", "drop", doomed["request_id"], expect=2).err
    fleet.run("writes", "drop", doomed["request_id"], "--yes")
    fleet.run("writes", "retry", poisoned["request_id"])

    assert (fleet.ended(poisoned).state, fleet.ended(doomed).state) == ("stored", "dropped")
    assert agent.facts() == [*BEFORE, "The kettle colour is red.", "The vault code is seven."]


def test_old_news_keeps_its_date_and_never_replaces_a_newer_fact(fleet, agent):
    agent.store("The piano keeper is the school.", memory_at="2024-03-01T09:00:00+01:00")
    late = agent.say("The boiler supplier is Fabrikam.", memory_at="2024-03-01T09:00:00+01:00")

    write = fleet.ended(late)

    assert (write.state, write.reason) == ("parked", "it contradicts a newer fact")
    dates = {memory["content"]: memory["memory_at"] for memory in agent.memories()}
    assert sorted(dates) == [*BEFORE, "The piano keeper is the school."]
    assert dates["The piano keeper is the school."] == 1709280000
    fleet.run("writes", "retry", late["request_id"], "--as-new")
    assert fleet.ended(late).state == "stored"
    assert "The boiler supplier is Fabrikam." in agent.facts()


def test_a_search_finds_the_users_words_while_their_write_waits(fleet, agent):
    fleet.gateway.inject(faults.Hangs(), "extract")
    neighbour = fleet.agent(next(fleet.unused))
    agent.say("Hello there. The kayak location is the north shed. " + "Kayak " * 100)

    hits = [
        hit
        for hit in agent.search("Where is the kayak location?")["memories"]["normal"]
        if hit.get("pending")
    ]

    assert hits[0]["content"] == "The kayak location is the north shed."
    assert len(hits) == 2 and all(len(hit["content"]) <= 200 for hit in hits)
    assert not [hit for hit in agent.search("Noted")["memories"]["normal"] if hit.get("pending")]
    assert neighbour.search("Where is the kayak location?")["memories"]["normal"] == []


def test_a_delete_waits_for_the_writes_before_it_so_that_the_fact_stays_gone(fleet, agent):
    fleet.gateway.inject(faults.Hangs(), "extract")
    agent.say(BEFORE[0])  # were the delete to overtake it, this would bring the fact back

    deletion = agent.delete(BEFORE[0])

    assert deletion.json["queued"]
    fleet.gateway.heal()
    assert fleet.ended(deletion.json).state == "stored"
    assert agent.facts() == []


def test_an_update_is_answered_by_hy_memory_itself(fleet, agent):
    path = f"/api/v1/memories/{agent.first['memory_ids'][0]}"

    reply = request(
        agent.port, "PUT", path, {"content": "The boiler supplier is Tailspin."}, {"Prefer": "wait=120"}
    )

    assert reply.json["success"] and "queued" not in reply.json
    assert agent.facts() == ["The boiler supplier is Tailspin."]


def test_delete_all_also_removes_the_text_from_the_journal(fleet, agent):
    agent.store("The safe combination is zebra-quartz.")
    parked = Agent(agent.port, agent.user_id, "typo").say("The spare key is under zebra-quartz.")

    def journal_holds_it():
        return any(b"zebra-quartz" in file.read_bytes() for file in fleet.root().glob("journal.db*"))

    assert journal_holds_it()
    assert agent.post("delete_all", {"user_id": agent.user_id}, {"Prefer": "wait=120"}).json["success"]
    assert not journal_holds_it()
    assert (contents(agent), fleet.write(parked).state) == ([], "dropped")


def test_a_write_for_an_undeclared_namespace_is_parked_until_it_is_given_an_agent(fleet, agent):
    stray = Agent(agent.port, "somebody", "").say("The ladder location is the garage.")

    assert fleet.write(stray).state == "parked"
    assert fleet.checks(expect=1)["namespace"]["status"] == "fail"
    assert "--agent" in fleet.run("writes", "retry", stray["request_id"], expect=1).err
    fleet.run("writes", "retry", stray["request_id"], "--agent", agent.agent_id)
    assert fleet.ended(stray).state == "stored"
    assert "garage" in agent.recall("ladder location")


def test_a_wrong_width_fails_dims_and_a_changed_model_name_fails_llm(fleet, agent):
    fleet.gateway.inject(faults.AnswersAs("a-cheaper-model"), "extract")
    agent.store("The attic size is large.")
    fleet.gateway.inject(faults.WrongWidth(1024))
    assert agent.search("something that is not cached")["degraded"]

    checks = fleet.checks(expect=1)

    assert (checks["dims"]["status"], checks["dims"]["expected"]) == ("fail", str(DIMS))
    assert "1024" in checks["dims"]["actual"]
    assert checks["llm"]["status"] == "fail" and "a-cheaper-model" in checks["llm"]["actual"]


@pytest.fixture
def own_fleet(sidecar, make_fleet):
    """The meter remembers a refused parameter until its node ends.

    The shared node is never restarted: among dozens of equal vectors, Chroma's rebuilt index can miss rows.
    """
    fleet = make_fleet(version=sidecar.inventory["sidecar"]["version"])
    fleet.run("apply")
    fleet.agent("ops").store(BEFORE[0])
    fleet.gateway.forget_calls()
    return fleet


@pytest.mark.parametrize(
    "fault", [faults.RejectsMaxTokens(), faults.RejectsCapAbove(8192), faults.RejectsDimensions()], ids=repr
)
def test_a_refused_parameter_is_mended_and_remembered(own_fleet, fault):
    fleet, agent = own_fleet, own_fleet.agent("ops")
    fleet.gateway.inject(fault)

    agent.store(f"{CONTRADICTION} Bye, {agent.agent_id}!")
    agent.store(f"The boiler supplier is Fabrikam. Bye, {agent.agent_id}!")

    assert [call.status for call in fleet.gateway.calls].count(400) == 1
    assert "The boiler supplier is Fabrikam." in agent.facts()
