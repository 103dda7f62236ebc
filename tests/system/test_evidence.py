"""Green needs evidence: of the index, of the embedder, and of the model."""

import json
import shutil

import pytest

from fleetmem.demo.sentences import topic_facts
from tests.support import faults
from tests.support.tools import NEWEST_IN_CI
from tests.support.waiting import wait_until

NO_FACTS = faults.Says('{"memory": [], "intentions": [], "basic_info": {}}')
# Chroma keeps the newest thousand vectors in SQLite too, so a smaller bank mends itself.
FACTS = [f"The shelf{number} label is word{number}." for number in range(1100)]


def cut_short(folder):
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes()[:20])


def recalled(fleet):
    return sum(fact in fleet.agent("ops").recall(fact) for fact in FACTS[::110])


@pytest.mark.parametrize(
    ("version", "damage", "mend"),
    [
        ("2.0.6", shutil.rmtree, ["backup"]),
        pytest.param(
            "1.2.21", shutil.rmtree, ["repair", "embeddings", "atlas", "-y"], marks=pytest.mark.long
        ),
        pytest.param("2.0.6", cut_short, ["repair", "embeddings", "atlas", "-y"], marks=pytest.mark.long),
    ],
)
def test_a_lost_index_fails_its_check_and_is_rebuilt(make_fleet, tmp_path, version, damage, mend):
    fleet = make_fleet(version=version, mode="pro", hosts={"atlas": ["ops"]})
    fleet.run("apply")
    source = tmp_path / "facts.jsonl"
    source.write_text("".join(json.dumps({"content": fact, "layer": "l2_fact"}) + "\n" for fact in FACTS))
    fleet.run("migrate", source, "--from", "jsonl", "--agent", "ops")
    fleet.drain()
    assert recalled(fleet) == 10 and fleet.checks(expect=0)["index"]["status"] == "pass"

    [index] = [path for path in (fleet.data_dir() / "data/vector_db").iterdir() if path.is_dir()]
    damage(index)
    fleet.kill_runner()
    fleet.wait_for(lambda report: report.index_is_damaged, "a runner on the damaged index")
    check = fleet.checks(expect=1)["index"]
    assert (check["status"], check["fix"]) == ("fail", "fleetmem repair embeddings atlas")

    fleet.run(*mend)
    assert recalled(fleet) == 10
    fleet.run("restore", "atlas", "--yes")
    assert recalled(fleet) == 10 and fleet.checks(expect=0)["index"]["status"] == "pass"


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_an_embedder_that_changes_under_its_name_fails_and_the_named_repair_mends_it(make_fleet, version):
    fleet = make_fleet(version=version, hosts={"atlas": ["ops"]})
    fleet.run("apply")
    ops = fleet.agent("ops")
    ops.store(" ".join(topic_facts("garden", 3)))
    assert "vectors that the bank has" in fleet.checks("--deep", expect=0)["embedder"]["evidence"]

    fleet.gateway.inject(faults.OtherVectors())
    ops.store("The cellar door is locked.")
    assert "modest" not in ops.recall("How about the garden budget?")
    assert fleet.checks("--deep", expect=1)["embedder"]["fix"].endswith("fleetmem repair embeddings atlas")
    fleet.kill_node()
    fleet.run("apply", expect=None)
    assert fleet.checks(expect=1)["embedder"]["status"] == "fail"

    fleet.run("repair", "embeddings", "atlas", "--yes")
    assert "modest" in ops.recall("How about the garden budget?")
    fleet.checks(expect=0)
    fleet.checks("--deep", expect=0)


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_a_model_that_stops_extracting_is_found_out_and_the_facts_are_stored_later(make_fleet, version):
    fleet = make_fleet(version=version, mode="pro", hosts={"atlas": ["ops"]})
    fleet.run("apply")
    assert len(fleet.gateway.calls_to("extract")) == 1
    assert fleet.checks(expect=0)["extraction"]["status"] == "pass"
    ops, facts = fleet.agent("ops"), FACTS[:21]

    fleet.gateway.inject(NO_FACTS, "extract")
    for fact in facts:
        ops.say(fact)
    fleet.wait_for(lambda report: report.proofs.extraction.passed is False, "a failed trial")
    assert fleet.checks(expect=1)["extraction"]["status"] == "fail"
    fleet.drain()
    assert ops.facts() == []

    fleet.gateway.heal()
    fleet.checks("--deep", expect=0)
    fleet.drain()
    assert ops.facts() == sorted(facts)

    fleet.inventory["sidecar"]["llm"]["model"] = "too-weak"
    fleet.gateway.inject(faults.Says('{"memory": [{"content": "..."}]}'), "extract", times=2)
    refused = fleet.run("apply", expect=1).text
    assert "rolled back" in refused and "placeholder" in refused
    assert fleet.checks()["extraction"]["status"] == "pass"


SMALL_TALK = {
    "English": ["Hello there", "Thanks a lot", "How are you?", "Good night", "Haha, nice one", "OK"],
    "Chinese": ["你好", "谢谢你", "最近怎么样", "晚安", "哈哈 真有意思", "好的"],
}


@pytest.mark.long
@pytest.mark.parametrize("language", SMALL_TALK)
def test_hundreds_of_turns_of_small_talk_raise_no_alert(make_fleet, language):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.run("apply")
    ops, phrases = fleet.agent("ops"), SMALL_TALK[language]
    ops.store("The garden gate is green.")
    fleet.gateway.forget_calls()
    for number in range(300):
        ops.store(phrases[number % len(phrases)])
        if number % 100 == 99:
            assert fleet.run("run", "--once", "--json").json["alerts"] == []

    wait_until(lambda: fleet.report().extractions.empty_since_trial < 20, "the last trial")
    assert 300 < len(fleet.gateway.calls_to("extract")) <= 315
    assert {check["status"] for check in fleet.checks("--deep", expect=0).values()} == {"pass"}


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_a_deep_look_costs_three_chat_calls_and_shows_in_cost(make_fleet, version):
    def booked():
        rows = fleet.run("cost", "--json", "--by", "stage").json["rows"]
        return sum(row["input_tokens"] + row["output_tokens"] for row in rows if row["stage"] == "deep_look")

    fleet = make_fleet(version=version, hosts={"atlas": ["ops"]})
    fleet.run("apply")
    fleet.agent("ops").store(" ".join(topic_facts("garden", 12)))
    before = booked()
    fleet.gateway.forget_calls()

    fleet.checks("--deep", expect=0)

    print(tokens := booked() - before, "tokens")
    assert [call.stage for call in fleet.gateway.calls if call.stage != "embed"] == [
        "extract",
        "extract",
        "reconcile",
    ]
    assert 0 < tokens < 10_000
