"""What the runner finds when it looks at its index, its embedder and the facts that a model wrote."""

import json

from fleetmem.demo.sentences import topic_facts
from tests.support import faults


def trial(runner, name, **request):
    return runner.call("POST", f"/fleetmem/trials/{name}", {"attempt_id": name, **request})


def says(gateway, *facts):
    answer = {"memory": [{"content": fact, "tags": [], "owner": "user"} for fact in facts]}
    gateway.inject(faults.Says(json.dumps(answer)), "extract", times=1)


def test_the_trials_tell_the_banks_embedder_from_another_and_store_nothing(lone_runner, gateway):
    assert trial(lone_runner, "embedder") == {"likenesses": []}
    lone_runner.store(" ".join(["My name is Ada.", "Remind me to oil the hinge.", *topic_facts("garden", 3)]))
    lone_runner.store("The garden budget is generous.")
    before = lone_runner.memories()

    same = trial(lone_runner, "embedder")["likenesses"]
    assert len(same) == 6 and min(same) > 0.999
    found = trial(lone_runner, "extraction", turn=[{"role": "user", "content": "My boat is Quillon."}])
    assert "Quillon" in found["extracted"] and found["faults"] == []
    gateway.inject(faults.OtherVectors())
    assert max(trial(lone_runner, "embedder")["likenesses"]) < 0.5
    assert lone_runner.memories() == before


def test_a_fact_that_the_turn_does_not_hold_is_marked_and_a_placeholder_is_a_fault(lone_runner, gateway):
    assert not lone_runner.store("The garden gate is green.")["baseless"]
    says(gateway, "用户养了一只叫团团的猫。")
    assert not lone_runner.store([{"role": "user", "content": "我养了一只猫 名字叫团团"}])["baseless"]
    says(gateway, "The user wants the garden gate painted.")
    assert not lone_runner.store([{"role": "user", "content": "Yes, do that"}])["baseless"]
    for number in range(6):
        lone_runner.store(f"Hello number {number}")

    says(gateway, "The user adopted a border collie from a shelter.", "用户计划十月去日本旅行。")
    assert lone_runner.store([{"role": "user", "content": "Jeg drikker kaffe om morgenen"}])["baseless"]
    says(gateway, "...")
    assert "placeholder" in lone_runner.add("The cellar door is locked.")["faults"][0]


def test_a_search_returns_only_the_intentions_that_bear_on_it(lone_runner):
    lone_runner.store("Remind me to call the dentist. Remind me to paint the garden gate.")

    [hit] = lone_runner.search("the dentist")["proactive"]
    assert "call the dentist" in hit["content"]
    assert lone_runner.search("Which wine goes with fish?")["proactive"] == []
