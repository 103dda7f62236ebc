"""A write that went wrong never looks fine, and its undo leaves the bank as it was."""

import json
import uuid

import pytest

from fleetmem.demo.embedding import cosine, embed
from fleetmem.demo.gateway import ScriptedGateway
from tests.support import faults
from tests.support.runner import Runner

KNOWN = "My name is Sam. The garden gate is green. The garden shed is small."
WRITE = "My name is Samuel. The garden gate is red. The garden pond is deep. Remind me to oil the gate."
RED = {"content": "The garden gate is red.", "tags": ["garden"]}


@pytest.fixture(scope="module")
def model():
    with ScriptedGateway() as gateway:
        yield gateway


@pytest.fixture(scope="module")
def seeded(runner_nursery, model, tmp_path_factory):
    runner = Runner(runner_nursery, tmp_path_factory.mktemp("seeded"), model.url).start()
    runner.store(KNOWN)
    runner.store("The cellar door is locked.", user="ada")
    runner.as_it_was = runner.bank()
    yield runner
    runner.close()


@pytest.fixture
def runner(seeded, model):
    yield seeded
    model.heal()
    assert seeded.bank() == seeded.as_it_was
    assert not list((seeded.data_dir / "data/fleetmem_undo").iterdir())
    assert "garden" not in seeded.log.read_text()


def gate_id(runner):
    return next(memory["memory_id"] for memory in runner.memories() if "gate" in memory["content"])


def assert_faulty(runner, text=WRITE):
    result = runner.add(text)
    runner.undo(result)
    assert result["faults"], result
    assert "garden" not in json.dumps(result["faults"])
    return result["faults"]


@pytest.mark.parametrize("stage", ["extract", "reconcile"])
def test_every_unusable_answer_is_a_fault_and_costs_one_call(runner, model, stage):
    half = '{"memory": [{"content": "The garden gate is red."}, {"content": "The garden'
    half_ops = '[{"op": "ADD", "content": "The garden pond is deep."}, {"op": "ADD", "content": "The garden'
    for fault, words in [
        (faults.Empty(), "is empty"),
        (faults.OnlyReasoning(), "is empty"),
        (faults.Thinks(100_000), "cut short"),
        (faults.CutShortOfCap(), "cut short"),
        (faults.Says(half if stage == "extract" else half_ops), "cut short"),
        (faults.NotJson(), "not JSON"),
        (faults.WrongShape(), "wrong shape"),
        (faults.DropsConnection(), "failed"),
        *((faults.HttpStatus(status), f"HTTP {status}") for status in (400, 401, 429, 500)),
    ]:
        model.heal()
        model.forget_calls()
        model.inject(fault, stage)
        [sentence] = assert_faulty(runner)
        assert stage in sentence and words in sentence, fault
        assert len(model.calls_to(stage)) == 1, fault


def test_operations_that_would_be_dropped_or_miss_are_faults(runner, model):
    gate, strangers = gate_id(runner), runner.memories(user="ada")[0]["memory_id"]
    for ops in (
        [{"op": "SUPERSEDE", "memory_id": str(uuid.uuid4()), **RED}],
        [{"op": "UPDATE", "memory_id": strangers, **RED}],
        [{"op": "ADD", **RED}, {"op": "MERGE", "memory_id": gate, **RED}],
        [{"op": "UPDATE", "memory_id": gate, **RED}, {"op": "SUPERSEDE", "memory_id": gate, **RED}],
    ):
        model.inject(faults.Says(json.dumps(ops)), "reconcile", times=1)
        assert "operation" in assert_faulty(runner)[0]


def test_an_answer_that_makes_hy_memory_stumble_is_a_fault(runner, model):
    model.inject(
        faults.Says(json.dumps({"memory": [{"content": "The attic is dry.", "tags": 7}]})), "extract"
    )
    assert_faulty(runner)


@pytest.mark.parametrize("fault", [faults.HttpStatus(401), faults.HttpStatus(500), faults.WrongWidth(128)])
def test_an_embedder_that_fails_at_any_call_is_a_fault(runner, model, fault):
    class FromCall(faults.EmbeddingFault):
        def __init__(self, spared):
            self.spared = spared

        def spoil(self, call, draft):
            self.spared -= 1
            return draft if self.spared >= 0 else fault.spoil(call, draft)

    for spared in range(4):  # the conversation, the basic info, the facts, then a tag or the intention
        model.inject(FromCall(spared))
        new = uuid.uuid4().hex  # nothing is in the embedder's cache
        text = f"My name is {new}. The {new} gate is red. Remind me to {new}."
        assert "embedder" in assert_faulty(runner, text)[0]
        model.heal()
    healed = runner.add(text)
    runner.undo(healed)
    assert (healed["faults"], len(healed["made"])) == ([], 3)


def test_a_gateway_that_is_down_is_a_fault(runner, model):
    model.stop()
    try:
        assert "failed" in assert_faulty(runner)[0]
    finally:
        model.start()


def test_a_write_with_no_user_is_unsuccessful(runner):
    result = runner.add(WRITE, user="")
    runner.undo(result)
    assert (result["reply"]["success"], result["changed"]) == (False, False)


@pytest.mark.parametrize("text", ["Hello there!", "The garden gate is green."])
def test_an_honest_nothing_and_an_honest_duplicate_have_no_faults(runner, text):
    result = runner.add(text)
    runner.undo(result)
    assert result["reply"]["success"]
    assert (result["faults"], result["made"], result["changed"]) == ([], [], False)


def test_a_fact_that_shares_no_word_with_any_other_has_no_faults(runner):
    body = {"user_id": "sam", "agent_id": "hermes", "memory_at": "2026-03-01T12:00:00+00:00"}
    result = runner.attempt("add_extracted", {"contents": ["Quokkas smile", "?!"], **body})
    runner.undo(result)
    assert (result["faults"], len(result["made"])) == ([], 2)


def test_a_real_models_ordinary_answers_are_stored(runner, model):
    fact = "The garden gate is fixed with ```json fences```."
    ops = json.dumps([{"op": "SUPERSEDE", "memory_id": gate_id(runner), "content": fact}])
    model.inject(faults.Says(f'Here it is: {{"memory": [{json.dumps(RED)}]}} Anything {{else}}?'), "extract")
    model.inject(faults.Says(f"```\n{ops}\n```"), "reconcile", 1)
    result = runner.add(WRITE)
    assert (result["faults"], runner.facts()) == ([], [fact, "The garden shed is small."])
    runner.undo(result)

    model.inject(faults.Says("That is known already, so: []"), "reconcile")
    result = runner.add(WRITE)
    runner.undo(result)
    assert (result["faults"], result["changed"]) == ([], False)


@pytest.mark.parametrize("op", ["UPDATE", "DELETE"])
def test_a_fact_that_was_changed_in_place_is_put_back(runner, model, op):
    gate = gate_id(runner)
    model.inject(faults.Says(json.dumps([{"op": op, "memory_id": gate, **RED}])), "reconcile")
    result = runner.add(RED["content"])
    facts = runner.facts()
    runner.undo(result)
    assert (result["faults"], result["changed"]) == ([], True)
    assert "The garden gate is green." not in facts
    assert [made["memory_id"] for made in result["made"]] == ([gate] if op == "UPDATE" else [])


def test_each_model_call_names_its_attempt_and_stage(runner, model):
    model.forget_calls()
    result = runner.add("The garden gate is mauve.")
    runner.undo(result)
    assert {call.headers["X-Fleetmem-Attempt"] for call in model.calls} == {result["id"]}
    assert {(call.stage, call.headers["X-Fleetmem-Stage"]) for call in model.calls} == {
        ("embed", None),
        ("extract", "extract"),
        ("reconcile", "reconcile"),
    }


def test_facts_that_are_nearly_alike_are_not_merged_behind_the_models_back(new_runner, gateway):
    runner = new_runner().start()
    shared = " ".join(f"detail{number}" for number in range(120))
    facts = [f"Locker {shared} {which}" for which in ("twelve", "thirteen")]
    assert cosine(*(embed(fact, 256, "scripted-embedder") for fact in facts)) > 0.96
    memory = [{"content": fact, "tags": [], "owner": "user"} for fact in facts]
    gateway.inject(faults.Says(json.dumps({"memory": memory})), "extract")

    assert len(runner.store("Two lockers.")["made"]) == 2
