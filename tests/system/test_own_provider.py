"""The provider `fleetmem` in the real Hermes 0.19.0."""

import json
import subprocess

import pytest

from fleetmem.demo.sentences import topic_facts
from fleetmem.protocol.requests import ListWrites
from tests.support.hermes import hermes_fleet, in_one_process
from tests.support.hermes_tools import hermes_program
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """`ops` has a token, and `main` has none."""
    with hermes_fleet(tmp_path_factory.mktemp("own-provider")) as fleet:
        fleet.profile["provider"] = "fleetmem"
        fleet.give_token("ops")
        fleet.run("apply")
        yield fleet


def hermes_python():
    return [hermes_program().with_name("python"), "-c"]


def spooled(fleet, agent):
    return list((fleet.home(agent) / "fleetmem/spool").iterdir())


def test_facts_schemas_and_intentions_of_one_run_are_recalled_in_the_next(fleet):
    fleet.tell("ops", " ".join([*topic_facts("boiler", 5), "Remind me to bleed the boiler."]))
    fleet.drain()
    fleet.run("digest")
    prompt = fleet.tell("ops", "What about the boiler routine? Who is the boiler supplier?").prompt
    for recalled in ("The boiler supplier is Northwind.", "The boiler routine is", "bleed the boiler"):
        assert prompt.count(recalled) == 1
    assert "Northwind" not in fleet.tell("main", "Who is the boiler supplier?").prompt
    verdicts = fleet.verdicts("ops", "--deep")
    assert {name: verdicts[name]["status"] for name in ("profile", "isolation", "secrets", "saved")} == {
        "profile": "pass",
        "isolation": "pass",
        "secrets": "pass",
        "saved": "pass",
    }
    assert not spooled(fleet, "ops") and not fleet.files_with(fleet.agent("ops").token)


def test_the_agent_remembers_and_searches_with_its_tools(fleet):
    fleet.model.will_call("fleetmem_remember", fact="The shed key is under the pot.")
    assert "It is kept." in fleet.tell("ops", "Please keep that in mind").prompt
    fleet.drain()
    fleet.model.will_call("fleetmem_search", query="Where is the shed key?")
    result = fleet.tell("ops", "Look it up").body["messages"][-1]
    assert result["role"] == "tool" and "The shed key is under the pot." in result["content"]


@pytest.mark.long
def test_the_agent_corrects_and_forgets_when_the_user_says_so(fleet):
    ops = fleet.agent("ops")
    fleet.tell("ops", "The notary is Greta.")
    fleet.drain()
    fleet.model.will_call("fleetmem_correct", memory="The notary is Gerda.", fact="The notary is Olaf.")
    assert "no stored memory has these words" in fleet.tell("ops", "That was wrong").prompt
    fleet.model.will_call(
        "fleetmem_correct", memory="- Memory: the notary is Greta", fact="The notary is Olaf."
    )
    assert "It is corrected." in fleet.tell("ops", "That was wrong").prompt
    fleet.drain()
    assert "Olaf" in fleet.tell("ops", "Who is the notary?").prompt
    theirs = {"user_id": ops.user_id, "agent_id": "ops", "memory": "The notary is Olaf."}
    assert fleet.agent("main").post("forget", theirs).status == 401
    fleet.model.will_call("fleetmem_forget", memory="The notary is Olaf.")
    assert "It is forgotten." in fleet.tell("ops", "Forget this. The notary is Olaf.").prompt
    fleet.drain()
    prompt = fleet.tell("ops", "Who is the notary?").prompt
    assert "Olaf" not in prompt and "Greta" not in prompt
    assert fleet.run("writes", "replay", "ops", "--dry-run", "--json").json["turns"] == []


@pytest.mark.parametrize("sender", ["the next run", "writes replay", "the controller"])
def test_a_turn_made_while_the_node_was_dead_is_stored_exactly_once(fleet, sender):
    fact = f"The {sender.split()[-1]} light is green."
    fleet.drain()
    before = len(fleet.link().call(ListWrites()).writes)
    fleet.kill_node()
    assert "could not be searched" in fleet.tell("ops", fact).prompt
    (file,) = spooled(fleet, "ops")
    assert file.stat().st_mode & 0o077 == 0
    copy = file.read_bytes()
    fleet.run("apply")
    assert fleet.run("writes", "replay", "ops", "--dry-run", "--json").json["turns"] == []
    saved = fleet.verdicts("ops")["saved"]
    assert saved["status"] == "warn" and "1 write waiting in its spool" in saved["actual"]

    if sender == "the next run":
        fleet.tell("ops", "Hello again")
    else:
        fleet.run(*(("writes", "replay", "ops") if sender == "writes replay" else ("run", "--once")))
    assert not spooled(fleet, "ops")
    file.write_bytes(copy)  # as if its sender had died before it could remove the file
    assert fleet.run("writes", "replay", "ops", "--json").json["turns"] == []
    fleet.drain()
    adds = [write for write in fleet.link().call(ListWrites()).writes[before:] if write.agent == "ops"]
    assert len(adds) == 1 + (sender == "the next run")
    assert fleet.agent("ops").facts().count(fact) == 1
    assert fleet.verdicts("ops")["saved"]["status"] == "pass"


def test_two_homes_in_one_process_never_see_each_others_memories(fleet):
    python = hermes_python()
    told = [("ops", "primary", "The kayak is red."), ("main", "primary", "The kayak is blue.")]
    in_one_process(fleet, python, [*told, ("main", "cron", "The kayak hull is cracked.")])
    fleet.drain()
    asked = [(agent, "primary", "What about the kayak?") for agent in ("ops", "main")]
    of_ops, of_main = in_one_process(fleet, python, asked)
    assert "is red" in of_ops and "is blue" not in of_ops
    assert "is blue" in of_main and "is red" not in of_main and "cracked" not in of_main


def test_a_token_that_the_gate_refuses_fails_the_deep_check_and_loses_no_turn(fleet):
    token_file = json.loads((fleet.home("ops") / "fleetmem.json").read_text())["token_file"]
    with open(token_file, "w") as file:
        file.write("an-older-token-0123456789")
    in_one_process(fleet, hermes_python(), [("ops", "primary", "The gate latch is loose.")])
    verdicts = fleet.verdicts("ops", "--deep")
    assert "401" in verdicts["profile"]["evidence"] and verdicts["secrets"]["status"] == "fail"
    fleet.run("run", "--once")
    wait_until(lambda: "The gate latch is loose." in fleet.agent("ops").facts(), "the spooled turn")


@pytest.mark.long
def test_switching_between_the_two_providers_keeps_the_memories(fleet):
    fleet.inventory["profiles"]["plugin"] = fleet.profile | {"provider": "hy-memory"}
    fleet.tell("main", "The piano tuner is Fabrikam.")
    fleet.inventory["agents"]["main"]["profile"] = "plugin"
    fleet.run("apply")
    fleet.drain()
    assert "Fabrikam" in fleet.tell("main", "Who is the piano tuner?").prompt
    fleet.tell("main", "The violin maker is Litware.")
    fleet.inventory["agents"]["main"]["profile"] = "assistant"
    fleet.run("apply")
    fleet.drain()
    assert "Litware" in fleet.tell("main", "Who is the violin maker?").prompt
    assert fleet.verdicts("main")["saved"]["status"] == "pass"


def test_a_profiles_secret_does_not_reach_the_disk_through_the_terminal(fleet):
    fleet.env["SHOP_KEY"] = "shop-5ecret-0123456789"
    fleet.profile["secrets"] = {"SHOP_PASS": "env:SHOP_KEY"}
    fleet.run("apply")
    # Hermes removes its file at the end of the run, so the command itself looks for it.
    folders = f"{fleet.folder} /dev/shm /run/user"
    fleet.model.will_call("terminal", command=f'grep -rlsF -D skip "$SHOP_PASS" {folders} | grep hermes-snap')
    result = json.loads(fleet.tell("main", "Look around").body["messages"][-1]["content"])
    files = result["output"].split()
    kinds = subprocess.run(
        ["stat", "-f", "-c", "%T", *(f.rpartition("/")[0] for f in files)], capture_output=True
    )
    assert files and set(kinds.stdout.split()) == {b"tmpfs"}, files
    assert not any(file.startswith(str(fleet.folder)) for file in files)
