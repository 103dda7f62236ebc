"""`bench` with the prompts of real Hy-Memory."""

import json
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from fleetmem.demo.gateway import CallStage
from tests.support.faults import ChatFault, NotJson, RejectsMaxTokens
from tests.support.fleet import KEY_MARK, running_fleet

TALKS = ["The garden gate is green. The shed roof is tin.", "The boiler code is 4711."]
CONFIGURATIONS = """\
configurations:
  quick: {thinking: false}
  careful: {thinking: true}
  stubborn: {model: stubborn, thinking: false, price: {input: 2, output: 8}}
  cramped: {thinking: true, max_tokens: 500}
  chatty: {model: chatty}
"""


class ModelsDiffer(ChatFault):
    def spoil(self, call, draft):
        thinks = call.model == "stubborn" or call.body.get("thinking") == {"type": "enabled"}
        draft = replace(draft, thinking=900 if thinks else 0)
        return NotJson().spoil(call, draft) if call.model == "chatty" else draft


@pytest.fixture(scope="module", params=["2.0.6", pytest.param("1.2.21", marks=pytest.mark.long)])
def talked_to(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    with running_fleet(folder, version=request.param, mode="pro") as fleet:
        fleet.inventory["sidecar"]["llm"]["price"] = {"input": 0.5, "output": 1}
        fleet.gateway.forget_calls()  # those of apply's trial
        for agent, talk in zip(("ops", "main"), TALKS, strict=True):
            fleet.agent(agent).store(talk)
        fleet.real_calls = fleet.gateway.calls_to("extract")
        fleet.run("down")
        yield fleet


@pytest.fixture
def fleet(talked_to):
    talked_to.gateway.heal()
    talked_to.gateway.forget_calls()
    return talked_to


def bank(fleet):
    return {file: file.read_bytes() for file in fleet.data_dir().rglob("*") if file.is_file()}


def test_models_are_compared_on_the_journals_conversations_with_the_very_prompts_of_a_real_write(fleet):
    fleet.gateway.inject(ModelsDiffer())
    (fleet.folder / "models.yaml").write_text(CONFIGURATIONS)
    before = bank(fleet)

    done = fleet.run("bench", "--config", "models.yaml", "--chart", "bench.svg", "--yes", "--json")

    calls, scores = fleet.gateway.calls, {one["name"]: one for one in done.json["configurations"]}
    assert len(calls) == done.json["calls"] == 10
    assert {(json.dumps(call.body["messages"]), call.body["temperature"]) for call in calls} == {
        (json.dumps(call.body["messages"]), call.body["temperature"]) for call in fleet.real_calls
    }
    keys = ("valid_json_share", "memories_per_conversation", "cap_hits", "ignores_thinking_switch")
    assert {name: tuple(one[key] for key in keys) for name, one in scores.items()} == {
        "quick": (1, 1.5, 0, False),
        "careful": (1, 1.5, 0, False),
        "stubborn": (1, 1.5, 0, True),
        "cramped": (0, 0, 2, False),
        "chatty": (0, 0, 0, None),
    }
    assert scores["quick"]["reasoning_share"] == 0 and scores["careful"]["reasoning_share"] > 0.8
    billed = [call.reply["usage"] for call in calls if call.model == "stubborn"]
    a_day = sum(usage["prompt_tokens"] * 2 + usage["completion_tokens"] * 8 for usage in billed) / 1e6
    assert done.json["conversations_per_day"] == 2
    assert scores["stubborn"]["cost_per_day"] == pytest.approx(a_day)
    assert scores["chatty"]["cost_per_day"] is None
    assert "stubborn: ignores the thinking" in "".join(
        ElementTree.parse(fleet.folder / "bench.svg").getroot().itertext()
    )
    assert bank(fleet) == before
    assert KEY_MARK not in done.text


def test_nothing_is_spent_until_the_number_of_calls_is_agreed(fleet):
    refused = fleet.run("bench", expect=2)

    assert "Make 4 model calls?" in refused.err
    assert fleet.gateway.calls == []


def test_a_file_of_conversations_works_and_a_refused_key_is_not_tried_on_all_of_them(fleet):
    fleet.gateway.inject(RejectsMaxTokens())
    fleet.env["OLD_KEY"] = "sk-revoked"
    lines = [json.dumps({"text": f"Room {number} is empty."}) for number in range(6)]
    (fleet.folder / "talks.jsonl").write_text("\n".join(lines))
    (fleet.folder / "models.yaml").write_text("configurations: {good: {}, locked: {api_key: 'env:OLD_KEY'}}")

    options = ("--config", "models.yaml", "--conversations", "talks.jsonl", "--parallel", "1", "--yes")
    said = fleet.run("bench", *options, expect=1).out

    assert said.splitlines()[1].split()[:4] == ["good", "6/6", "100%", "1.00"]
    assert "locked: 3 of 6 calls failed: the gateway answered 401 (invalid_api_key): " in said
    assert {call.stage for call in fleet.gateway.calls} == {CallStage.EXTRACT}
