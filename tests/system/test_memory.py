"""The owner sees, traces, adds, corrects and forgets memories. Each job is judged by what the agent then recalls."""

import re
import subprocess
from pathlib import Path

import pytest

from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from tests.support import faults
from tests.support.fleet import KEY, LocalFleet
from tests.support.owner import believed, id_of, listed, recalled, sidecars
from tests.support.shapes import keeps_shape
from tests.support.tools import apt_program
from tests.support.waiting import free_port, wait_until

SIDECARS = sidecars(("2.0.6", "ultra"))
with_facts = pytest.mark.parametrize(
    "applied", [each for each in SIDECARS if "lite" not in each.id], indirect=True
)
with_schemas = pytest.mark.parametrize(
    "applied", [each for each in SIDECARS if "ultra" in each.id], indirect=True
)


@pytest.fixture(scope="module", params=SIDECARS)
def applied(request, tmp_path_factory):
    version, mode = request.param
    with (
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        LocalFleet(tmp_path_factory.mktemp("memory"), gateway, version, mode=mode) as fleet,
    ):
        fleet.inventory["sidecar"]["llm"]["price"] = {"input": 1.0, "output": 2.0}
        fleet.mode = mode
        fleet.run("apply")
        yield fleet


@pytest.fixture
def fleet(applied):
    yield applied
    applied.gateway.heal()


def prompts(fleet):
    return "\n".join(call.prompt for call in fleet.gateway.calls if call.stage != "embed")


def contents(memories):
    return [memory["content"] for memory in memories]


def test_show_says_why_an_agent_believes_a_fact(fleet):
    ops, extracts = fleet.agent("ops"), fleet.mode != "lite"
    ops.store("The plumber is Ingrid.", session_id="monday")
    write = ops.store("Well now. The plumber is Bjorn.", session_id="tuesday")["request_id"]
    memory_id = id_of(fleet, "ops", "Bjorn")
    shown = fleet.run("memory", "show", memory_id[:8].upper(), "--json").json
    [source] = shown["sources"]
    assert (source["write"], source["session"]) == (write, "tuesday")
    assert source["said"] == "[user]: Well now. The plumber is Bjorn.\n[assistant]: Noted."
    assert shown["memory"]["kind"] == ("fact" if extracts else "raw")
    story = fleet.run("writes", "show", write[:-1], "--json").json
    assert [memory["id"] for memory in story["memories"]] == [memory_id] and story["said"] == source["said"]
    assert [attempt["outcome"] for attempt in story["attempts"]] == ["committed"]
    assert "| [user]: Well now." in fleet.run("memory", "show", memory_id).out
    assert not any("Bjorn" in text for text in contents(listed(fleet, "main")))
    if extracts:
        assert (contents(shown["replaced"]), shown["memory"]["reason"]) == (
            ["The plumber is Ingrid."],
            "a new value",
        )
        assert story["attempts"][0]["cost"] > 0
        assert "The plumber is Ingrid." not in contents(listed(fleet, "ops"))
        assert "The plumber is Ingrid." in contents(
            listed(fleet, "o*,main", "--all", "--kind", "fact", "--since", "1h")
        )
        keeps_shape("memory show", shown)
        keeps_shape("writes show", story)


def test_writes_show_lists_the_attempt_that_failed(fleet):
    fleet.gateway.inject(faults.HttpStatus(400), "embed", when="lantern", times=1)
    write = fleet.agent("ops").store("The lantern is brass.")["request_id"]
    assert [a["outcome"] for a in fleet.run("writes", "show", write, "--json").json["attempts"]] == [
        "undone",
        "committed",
    ]
    assert "400" in fleet.run("writes", "show", write).out


def test_search_shows_what_the_agent_gets_and_what_just_missed(fleet):
    ops = fleet.agent("ops")
    for fact in ("The kayak paddle is carbon.", "The violin bow is horsehair."):
        fleet.run("memory", "add", "ops", fact)
    found = keeps_shape(
        "memory search", fleet.run("memory", "search", "ops", "The kayak paddle is carbon", "--json").json
    )
    hits = {
        hit["memory_id"]
        for channel in ops.search("The kayak paddle is carbon")["memories"].values()
        for hit in channel
    }
    assert {memory["id"] for memory in found["memories"]} == hits and "carbon" in found["memories"][0][
        "content"
    ]
    assert found["near_misses"] and not hits & {memory["id"] for memory in found["near_misses"]}
    fleet.gateway.forget_calls()
    [by_words] = fleet.run("memory", "search", "ops", "violins", "--words", "--json").json["memories"]
    assert "horsehair" in by_words["content"] and not fleet.gateway.calls


def test_added_words_are_stored_as_they_are_for_each_agent(fleet):
    text = "Always ring twice at the ferry gate, \x1b[2Jor\u202e wait\nID  forged"
    fleet.gateway.forget_calls()
    added = keeps_shape("memory add", fleet.run("memory", "add", "ops,main", text, "--json").json)
    assert contents(added["memories"]) == [text, text] and not prompts(fleet)
    for agent in ("ops", "main"):
        assert "ring twice" in recalled(fleet.agent(agent), "ring at the ferry gate")
    memory_id = added["memories"][0]["id"]
    for command in (["list", "*"], ["show", memory_id], ["changes"], ["search", "ops", "ferry gate"]):
        shown = fleet.run("memory", *command).text
        assert (
            r"\x1b[2Jor\u202e" in shown
            and not {"\x1b", "\u202e"} & set(shown)
            and "\nID  forged" not in shown
        )


def test_a_correction_replaces_a_fact_which_stays_in_its_history(fleet):
    ops = fleet.agent("ops")
    ops.store("The dentist is Karin.")
    old = id_of(fleet, "ops", "Karin")
    fleet.run("memory", "correct", old, "The dentist is Nils.", "--dry-run")
    assert "Karin" in believed(ops, "Who is the dentist?")
    done = keeps_shape(
        "memory correct", fleet.run("memory", "correct", old, "The dentist is Nils.", "--json").json
    )
    assert "Nils" in (now := believed(ops, "Who is the dentist?")) and "Karin" not in now
    shown = fleet.run("memory", "show", done["memories"][0]["id"], "--json").json
    assert [memory["id"] for memory in shown["replaced"]] == [old]
    assert "has been replaced already" in fleet.run("memory", "correct", old, "No.", expect=2).err
    changes = fleet.run("memory", "changes", "ops", "--json").json["changes"]
    assert [c["change"] for c in changes if "dentist" in (c["memory"]["content"] or "")] == [
        "added",
        "corrected",
    ]
    if fleet.mode != "lite":
        ops.store("The dentist is Ulla.")
        assert [fact for fact in ops.facts() if "dentist" in fact] == ["The dentist is Ulla."]
    assert fleet.checks()["catalog"]["status"] == "pass"


def test_forgetting_revives_no_older_version_and_hides_the_conversation_from_the_model(fleet):
    ops = fleet.agent("ops")
    ops.store("The accountant is Greta.")
    ops.store("The accountant is Olaf.")
    ids = [id_of(fleet, "ops", name, "--all") for name in ("Olaf", *["Greta"] * (fleet.mode == "lite"))]
    ops.store("The mailbox is yellow.")
    assert "add --yes" in fleet.run("memory", "forget", *ids, expect=2).err
    keeps_shape("memory forget", fleet.run("memory", "forget", *ids, "--yes", "--json").json)
    found = recalled(ops, "Who is the accountant?") + str(listed(fleet, "ops", "--all"))
    fleet.gateway.forget_calls()
    ops.store("The doormat is coir.")
    assert not [name for name in ("Olaf", "Greta") if name in found + prompts(fleet)]
    assert fleet.mode == "lite" or "mailbox is yellow" in prompts(fleet)
    changes = fleet.run("memory", "changes", "--json").json["changes"]
    assert set(ids) <= {change["memory"]["id"] for change in changes if change["change"] == "forgotten"}
    ops.store("The accountant is Olaf.")  # it may be told again
    assert "Olaf" in believed(ops, "Who is the accountant?")


@with_facts
def test_the_gates_own_delete_keeps_its_meaning(fleet):
    ops = fleet.agent("ops")
    ops.store("The barber is Tove.")
    ops.store("The barber is Arne.")
    ops.delete("The barber is Arne.")
    assert "The barber is Tove." in ops.facts()


@with_facts
def test_forgetting_basic_info_keeps_its_other_fields(fleet):
    main = fleet.agent("main")
    for fields in ('"name": "Quentin", "location": "Tromso"', '"name": "Quincy"'):
        fleet.gateway.inject(faults.Says(f'{{"basic_info": {{{fields}}}}}'), "extract", times=1)
        main.store(f"About the user: {fields}")
    memory_id = id_of(fleet, "main", "Quincy")
    assert "cannot be corrected" in fleet.run("memory", "correct", memory_id, "No.", expect=2).err
    fleet.run("memory", "forget", memory_id, "--yes")
    assert contents(listed(fleet, "main", "--kind", "basic_info", "--all")) == [
        "The user's location is Tromso."
    ]
    # 1.x gives basic info with a search, and 2.x by a route of its own.
    found = recalled(main, "The user's location is") + str(
        main.post("user_profile", {"user_id": main.user_id}).json
    )
    assert "Qu" not in found and "Tromso" in found


@with_schemas
def test_changes_tell_what_the_digest_concluded_and_a_schema_goes_with_its_last_fact(fleet):
    main, facts = fleet.agent("main"), topic_facts("garden", 4)
    main.store(" ".join(facts))
    fleet.run("digest")
    changes = keeps_shape("memory changes", fleet.run("memory", "changes", "main", "--json").json)["changes"]
    [concluded] = [c for c in changes if c["change"] == "concluded" and "garden" in c["memory"]["content"]]
    assert sorted(contents(concluded["evidence"])) == sorted(facts)
    first, *others = [memory["id"] for memory in concluded["evidence"]]
    assert fleet.run("memory", "show", first, "--json").json["supports"] == [concluded["memory"]]
    assert "has other evidence, and stays" in fleet.run("memory", "forget", first, "--yes").err
    assert len(fleet.run("memory", "show", concluded["memory"]["id"], "--json").json["evidence"]) == 3
    assert "garden routine" in recalled(main, "garden routine")
    fleet.run("memory", "forget", *others, "--yes")
    assert "garden" not in recalled(main, "garden routine") + str(listed(fleet, "main"))


def test_no_restore_brings_a_forgotten_fact_back(fleet):
    ops = fleet.agent("ops")
    ops.store("The locksmith is Sigrid.")
    ops.store("The florist is Henrik.")
    fleet.run("backup")
    fleet.run("memory", "forget", id_of(fleet, "ops", "Sigrid"), "--yes")
    fleet.run("memory", "correct", id_of(fleet, "ops", "Henrik"), "The florist is Maja.")
    for how, florist in (([], "Maja"), (["--ask-model"], "Maja"), (["--no-replay"], "Henrik")):
        fleet.run("restore", "atlas", "--yes", *how)
        assert "Sigrid" not in recalled(ops, "Who is the locksmith?")
        fleet.drain()
        assert florist in believed(ops, "Who is the florist?")
    assert fleet.report().journal.parked == 0


def test_a_removed_agents_memories_can_be_read_and_forgotten(fleet):
    fleet.inventory["agents"]["temp"] = {"host": "atlas"}
    fleet.run("apply")
    temp = fleet.agent("temp")
    temp.store("The stapler is red. My name is Milton.")
    [status] = fleet.run("status", "--json").json["hosts"]
    assert status["memories"]["temp"] and status["last_writes"]["temp"]
    assert "LAST WRITE" in fleet.run("status").out
    del fleet.inventory["agents"]["temp"]
    fleet.run("apply")
    found = keeps_shape("memory list", fleet.run("memory", "list", "temp", "--json").json)["memories"]
    assert {memory["agent"] for memory in found} == {"temp"} and "stapler" in str(found)
    fleet.run("memory", "forget", "--agent", "temp", "--all", "--yes")
    assert not temp.memories()
    assert "matches no agent" in fleet.run("memory", "list", "temp", expect=2).err


def test_a_bank_with_no_journal_says_what_is_not_known(make_fleet, fleet):
    adopted = make_fleet(version=fleet.inventory["sidecar"]["version"], mode=fleet.mode)
    adopted.run("apply")
    adopted.agent("ops").store("Good morning. The baker is Liv.", session_id="early")
    adopted.run("down")
    adopted.inventory["hosts"]["atlas"] |= {
        "data_dir": str(adopted.data_dir()),
        "root": str(adopted.folder / "new"),
    }
    adopted.run("apply")
    wait_until(lambda: adopted.report().catalog.memories, "the catalog")
    shown = adopted.run("memory", "show", id_of(adopted, "ops", "Liv"), "--json").json
    [source] = shown["sources"]
    assert (source["write"], source["session"]) == (None, "early") and "Good morning" in source["said"]
    assert "not in the journal" in shown["unknown"][0]


@pytest.mark.parametrize("applied", SIDECARS[3:4], indirect=True)
def test_the_examples_of_the_gates_page_work(fleet):
    page = (Path(__file__).parents[2] / "docs/gate.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL)).replace("19527", str(fleet.port()))
    script = script.replace("accountant", "auditor").replace("Greta", "Hedda").replace("Olaf", "Ivar")
    subprocess.run(
        ["sh", "-ec", script], env={"PATH": str(apt_program("curl").parent)}, check=True, timeout=300
    )
    fleet.drain()
    assert [fact for fact in fleet.agent("ops").facts() if "auditor" in fact or "shed" in fact] == [
        "The auditor is Ivar."
    ]
