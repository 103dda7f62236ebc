"""Searches and digests."""

import json
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import ANY

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.protocol.report import RunnerFacts, SchemaCount
from tests.support import faults
from tests.support.runner import AGENT, USER

SEARCH = {"query": "which garden budget?", "user_id": USER}


@pytest.fixture
def gardener(lone_runner):
    lone_runner.store(" ".join(topic_facts("garden", 5)))
    return lone_runner


def test_a_search_across_agents_changes_nothing(lone_runner, gateway):
    runner = lone_runner
    fact = {"content": "The garden gate is green."}
    gateway.inject(faults.Says(json.dumps([{"op": "ADD", **fact}])), "reconcile")
    for agent in (AGENT, "ops"):
        runner.store("The garden gate is green. Remind me to paint the garden gate.", agent=agent)
    runner.store("Remind me to paint the garden gate.")
    expired = [{"content": f"Garden gate {word}.", "valid_until": "2020-01-01"} for word in "bcde"]
    gateway.inject(faults.Says(json.dumps({"intentions": expired})), "extract")
    runner.store("Plans of long ago.")
    before = runner.bank()

    found = runner.search("garden gate", agent=None)
    assert {hit["agent_id"] for hit in found["normal"]} == {AGENT, "ops"}
    assert found["proactive"] and all("paint" in hit["content"] for hit in found["proactive"])
    runner.search("garden gate", agent=None)
    runner.stop()
    assert runner.bank() == before


def test_a_search_that_failed_says_so(gardener, gateway):
    for fault in (faults.HttpStatus(400), faults.WrongWidth(128)):
        gateway.inject(fault, "embed", times=1)
        response = gardener.request("POST", "/api/v1/search", SEARCH)
        assert (response.status, "embedder" in response.json["error"]) == (503, True)
    response = gardener.request("POST", "/api/v1/search", SEARCH)
    assert response.json["memories"]["normal"]
    assert response.getheader("Access-Control-Allow-Origin") is None
    assert gardener.request("POST", "/api/v1/search", {"query": "garden"}).status == 400
    for path in ("/health", "/info", "/api/v1/status", "/api/v1/metrics?minutes=1"):
        assert gardener.request("GET", path).status == 200
    memory = gardener.memories()[0]
    assert gardener.call("GET", f"/api/v1/memories/{memory['memory_id']}")["content"] == memory["content"]


def test_a_digest_lands_schemas_where_the_plugin_reads_them_and_searches_go_on(gardener, gateway):
    gardener.store(" ".join(topic_facts("kitchen", 4)))
    gateway.forget_calls()
    hang = gateway.inject(faults.Hangs(), "digest")
    with ThreadPoolExecutor() as pool:
        digest = pool.submit(gardener.digest, attempt_id="tonight")
        assert hang.arrived.wait(120)
        assert gardener.search("garden budget")["normal"]
        hang.release()
    wanted = {
        "outcome": "digested",
        "facts": 9,
        "clusters": 2,
        "schemas": 2,
        "reason": None,
        "damaged": False,
        "left": 0,
        "effects": ANY,
    }
    assert digest.result() == wanted and digest.result()["effects"]
    named = [call for call in gateway.calls if call.prompt != "garden budget"]
    assert {(c.stage, c.headers["X-Fleetmem-Stage"], c.headers["X-Fleetmem-Attempt"]) for c in named} == {
        ("embed", None, "tonight"),
        ("digest", "digest", "tonight"),
        ("sweep", "sweep", "tonight"),
    }
    schema = gardener.search("garden routine")["profile"][0]
    assert "garden routine" in schema["content"]
    facts = RunnerFacts.model_validate(gardener.call("GET", "/fleetmem/facts"))
    assert (facts.version, facts.mode, facts.collection) == (
        gardener.nursery.version,
        "ultra",
        "agent_memories_256",
    )
    assert (facts.data_dir, facts.graph.dims) == (str(gardener.data_dir), 256)
    assert facts.graph.schemas == (SchemaCount(user_id=USER, agent_id=AGENT, schemas=2),)
    assert [gardener.digest(user=user)["reason"] for user in (USER, "nobody")] == ["no new facts", "no facts"]

    more = gardener.store(" ".join(topic_facts("garden", 12)[8:]))
    evidence = {"op": "add_evidence", "node_id": schema["memory_id"]}
    evidence["evidence_list"] = [made["memory_id"] for made in more["made"]]
    gateway.inject(faults.Says(json.dumps([evidence])), "digest")
    assert gardener.digest() == {**wanted, "facts": 4, "clusters": 1, "schemas": 0}


def test_a_digest_that_stored_nothing_has_failed_unless_the_model_found_nothing(gardener, gateway):
    for fault in (
        faults.Empty(),
        faults.CutShortOfCap(),
        faults.NotJson(),
        faults.HttpStatus(400),
        faults.Says('[{"op": "invent"}]'),
    ):
        gateway.inject(fault, "digest")
        verdict = gardener.digest()
        assert (verdict["outcome"], verdict["schemas"], verdict["damaged"]) == ("failed", 0, False), fault
        assert verdict["reason"] and "garden" not in verdict["reason"]
        gateway.heal()
    gateway.inject(faults.Says("[]"), "digest")
    verdict = gardener.digest()
    assert (verdict["outcome"], verdict["clusters"]) == ("nothing_to_do", 1)


def test_a_schema_with_no_vector_is_damage(gardener, gateway):
    gateway.inject(faults.HttpStatus(400), "embed", when="routine")
    verdict = gardener.digest()
    assert (verdict["outcome"], verdict["damaged"]) == ("failed", True)


def test_a_digest_on_2_goes_on_past_its_batch_limit(new_runner):
    runner = new_runner(env={"MEMORY_EVOLING_MAX_BATCHES": "1"}).start()
    for topic in ("garden", "kitchen", "boat"):
        runner.store(" ".join(topic_facts(topic, 4)))
    assert runner.digest()["schemas"] == 3


def test_facts_that_came_without_a_conversation_are_digested_once(new_runner, gateway):
    runner = new_runner().start()
    body = {"contents": topic_facts("garden", 4), "user_id": USER, "agent_id": AGENT}
    runner.commit(runner.attempt("add_extracted", body | {"memory_at": "2026-03-01T09:00:00+00:00"}))
    gateway.inject(
        faults.HttpStatus(500), "digest", when="The garden routine"
    )  # ends a digest that goes round

    assert (runner.digest()["schemas"], runner.digest(attempt_id="again")["outcome"]) == (1, "nothing_to_do")
    assert len(gateway.calls_to("digest")) == 1
