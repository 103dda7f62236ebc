"""`apply --move`: an agent goes to another host, or takes a new name, and nothing is lost or doubled."""

import contextlib
import http.client
import threading
from collections import Counter

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.protocol.requests import ListWrites
from tests.support import faults
from tests.support.fleet import request
from tests.support.hermes import hermes_fleet
from tests.support.owner import believed, id_of, listed, recalled
from tests.support.real_fleet import real_fleet
from tests.support.store_reader import read_stores
from tests.support.waiting import wait_until

OLD, NEW = "1.2.21", "2.0.6"


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


def beliefs(fleet, agent):
    kept = ("id", "state", "content", "reason")
    return sorted([memory[key] for key in kept] for memory in listed(fleet, agent, "--all"))


def two_hosts(make_fleet, source, target, mode):
    fleet = make_fleet(version=source, mode=mode)
    fleet.run("apply")
    fleet.add_host("borea", [], target)
    fleet.inventory["hosts"]["borea"].setdefault("sidecar", {})["embedder"] = {
        "model": "other-embedder",
        "dims": 128,
    }
    return fleet


def rows_of(fleet, host, version, user_id):
    found = read_stores(fleet.data_dir(host) / "data", version)
    return [each for each in found["rows"] + found["nodes"] if each["user_id"] == user_id]


@pytest.mark.parametrize(
    ("source", "target", "mode"),
    [(OLD, NEW, "ultra"), long(NEW, OLD, "ultra")]
    + [long(*pair, mode) for pair in ((OLD, NEW), (NEW, OLD)) for mode in ("pro", "lite")],
)
def test_an_agent_moves_across_versions_and_embedders_with_no_call_to_the_model(
    make_fleet, source, target, mode
):
    fleet = two_hosts(make_fleet, source, target, mode)
    ops = fleet.agent("ops")
    for said in (
        "The accountant is Greta. My name is Sam.",
        "The accountant is Olaf.",
        " ".join(topic_facts("garden", 4)),
    ):
        ops.store(said, session_id="spring")
    fleet.run("memory", "add", "ops", "The ferry leaves at nine.")
    fleet.agent("main").store("The piano is black.")
    fleet.run("digest", "--limit", "atlas")
    before = beliefs(fleet, "ops")
    fleet.inventory["agents"]["ops"]["host"] = "borea"
    assert "fleetmem apply --move ops" in fleet.run("apply", "--limit", "atlas", expect=1).err
    fleet.gateway.forget_calls()
    fleet.run("apply", "--move", "ops")
    assert not [call for call in fleet.gateway.calls if "garden" in call.prompt and call.stage != "embed"]

    assert fleet.report("borea").last_snapshot_at and "stay in the bank" not in fleet.outputs[-1]

    ops = fleet.agent("ops")
    assert beliefs(fleet, "ops") == before and {memory["host"] for memory in listed(fleet, "*ps")} == {
        "borea"
    }
    assert "Olaf" in believed(ops, "The accountant is who?") and "at nine" in believed(
        ops, "The ferry leaves when?"
    )
    shown = fleet.run("memory", "show", id_of(fleet, "ops", "Olaf"), "--json").json
    assert (
        shown["sources"][0]["session"] == "spring"
        and "[user]: The accountant is Olaf." in shown["sources"][0]["said"]
    )
    if mode != "lite":
        assert "Sam" in recalled(ops, "The user's name is") + str(
            ops.post("user_profile", {"user_id": "sam-ops"}).json
        )
        ops.store("The accountant is Pia.")
        assert [fact for fact in ops.facts() if "accountant" in fact] == ["The accountant is Pia."]
    if mode == "ultra":
        assert "garden routine" in recalled(ops, "garden routine")
        fleet.run("digest", "--limit", "borea")
        [schema] = listed(fleet, "ops", "--kind", "schema")
        assert len(fleet.run("memory", "show", schema["id"], "--json").json["evidence"]) == 4
    assert "black" in believed(fleet.agent("main"), "The piano is what?")
    assert fleet.run("apply").out == "atlas: no changes\nborea: no changes\n"
    fleet.checks(expect=0)
    fleet.run("down")
    assert rows_of(fleet, "atlas", source, "sam-ops") == []


class Writer(threading.Thread):
    """One fact a second, each repeated under its key until it is acknowledged."""

    def __init__(self, agent):
        super().__init__()
        self.agent, self.facts, self.stopped = agent, [], threading.Event()

    def run(self):
        while not self.stopped.wait(1):  # its pace, not a wait
            fact = f"The thing{len(self.facts)} is number{len(self.facts)}."
            wait_until(lambda: self._send(fact), "the gate", 300)  # noqa: B023
            self.facts.append(fact)

    def _send(self, fact):
        with contextlib.suppress(OSError, http.client.HTTPException):  # the node is dead
            return self.agent.say(fact, {"Idempotency-Key": fact})


BACKUP = "borea: backup window opens"
STEPS = (
    "borea: start the node",
    "its writes wait on atlas",
    "copied and checked",
    "its new copy is whole",
    "passed on",
    "atlas: update the node",
    "borea: update the node",
    BACKUP,
    "its old copy on atlas is deleted",
)


@pytest.mark.parametrize("nodes_too", [False, long(True)])
def test_a_move_under_writes_that_is_killed_at_each_step_ends_with_every_fact_once(make_fleet, nodes_too):
    fleet = two_hosts(make_fleet, NEW, NEW, "pro")
    writer = Writer(fleet.agent("ops"))
    writer.start()
    try:
        wait_until(lambda: len(writer.facts) > 2, "some facts")
        fleet.inventory["agents"]["ops"]["host"] = "borea"
        due, kills = list(STEPS), 0
        while due:  # a kill may land so late that the next step is done too
            moving = fleet.start("apply", "--move", "ops")
            said = []
            lines = (line for line in moving.stderr if not said.append(line))
            reached = next((step for line in lines for step in due if step in line), None)
            assert reached, (due, said)
            due, kills = due[due.index(reached) + 1 :], kills + 1
            if reached == BACKUP:  # the window outlives the command, so the next one finds it open
                wait_until(lambda: (now := fleet.report("borea")).window or now.last_snapshot_at, "a backup")
            moving.kill()
            moving.communicate()
            for host in ("atlas", "borea") if nodes_too else ():
                fleet.kill_node(host)
        assert kills >= len(STEPS) - 2
        fleet.run("apply", "--move", "ops")
        wait_until(lambda: fleet.report().journal.parked, "a late write at the old gate")
    finally:
        writer.stopped.set()
        writer.join()
    assert "apply --move ops" in fleet.run("writes", "list").out
    fleet.run("apply", "--move", "ops")
    fleet.drain("borea")
    assert fleet.run("writes", "list", "--json").json["writes"] == []
    fleet.run("down")
    rows = rows_of(fleet, "borea", NEW, "sam-ops")
    assert Counter(row["content"] for row in rows if row["layer"] == "l2_fact") == Counter(writer.facts)
    assert sum(row["layer"] == "l1_raw" for row in rows) == len(writer.facts)
    assert rows_of(fleet, "atlas", NEW, "sam-ops") == []


@pytest.mark.long
def test_a_move_can_be_called_off_and_made_there_and_back_with_its_queued_writes(make_fleet):
    fleet = two_hosts(make_fleet, NEW, NEW, "pro")
    ops = fleet.agent("ops")
    ops.store("The kettle is red. The toaster is blue.")
    fleet.run("apply")
    fleet.inventory["agents"]["ops"]["host"] = "borea"
    hang = fleet.gateway.inject(faults.Hangs(), "embed", when="toaster", times=1)
    moving = fleet.start("apply", "--move", "ops")
    assert hang.arrived.wait(120)
    moving.kill()
    hang.release()
    assert ops.say("The oven is gas.")["parked"] and ops.delete("The toaster is blue.").json["parked"]
    fleet.inventory["agents"]["ops"]["host"] = "atlas"
    assert "is called off" in fleet.run("apply", "--move", "ops").err
    fleet.drain()
    assert ops.facts() == ["The kettle is red.", "The oven is gas."]

    for host, fact in (("borea", "The sink is steel."), ("atlas", "The tap is brass.")):
        fleet.gateway.inject(faults.HttpStatus(429), "extract", when=fact)
        fleet.agent("ops").say(fact)
        fleet.inventory["agents"]["ops"]["host"] = host
        fleet.run("apply", "--move", "ops")
        assert fleet.link(host).call(ListWrites(states=["queued", "delivering"])).writes
        fleet.gateway.heal()
        fleet.drain(host)
    assert ops.facts() == [
        "The kettle is red.",
        "The oven is gas.",
        "The sink is steel.",
        "The tap is brass.",
    ]


def test_the_old_gate_still_asks_for_the_token_and_move_is_no_way_to_start_empty(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops", "main"], "borea": []}, mode="pro")
    fleet.give_token("ops")
    fleet.run("apply")
    at_the_old_gate = fleet.agent("ops")
    fleet.agent("main").store("The piano is black.")
    fleet.inventory["agents"]["ops"]["host"] = "borea"
    fleet.run("apply", "--move", "ops")
    assert request(fleet.port(), "POST", "/api/v1/delete_all", {"user_id": "sam-ops"}).status == 401
    assert at_the_old_gate.say("The oven is gas.")["parked"]
    fleet.run("apply", "--move", "ops")
    fleet.drain("borea")
    assert fleet.agent("ops").facts() == ["The oven is gas."]
    fleet.run("down", "--limit", "atlas")
    fleet.run("apply")
    fleet.checks(expect=0)
    fleet.inventory["agents"]["main"]["user_id"] = "another"
    assert "repair namespace" in fleet.run("apply", "--move", "main", expect=2).err


@pytest.mark.long
def test_agents_that_share_a_user_id_can_swap_hosts_and_keep_the_newer_basic_info(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"], "borea": ["main"], "cora": []}, mode="pro")
    for agent in fleet.inventory["agents"].values():
        agent["user_id"] = "sam"
    for host in fleet.inventory["hosts"].values():
        host["shared_user"] = True
    fleet.run("apply")
    fleet.agent("ops").store("The kettle is red. My name is Sam.")
    fleet.agent("main").store("The piano is black.")
    for hosts in ({"ops": "borea", "main": "atlas"}, {"ops": "cora"}):
        for name, host in hosts.items():
            fleet.inventory["agents"][name]["host"] = host
        fleet.run("apply", "--move", ",".join(hosts))
    fleet.agent("ops").store("My name is Kim.")
    fleet.inventory["agents"]["main"]["host"] = "cora"
    fleet.run("apply", "--move", "main")
    fleet.run("down", "--limit", "borea")
    del fleet.inventory["hosts"]["borea"]
    fleet.run("apply", "--move", "ops")
    assert sorted((memory["host"], memory["content"]) for memory in listed(fleet, "ops,main")) == [
        ("cora", text) for text in ("The kettle is red.", "The piano is black.", "The user's name is Kim.")
    ]
    assert [memory["host"] for memory in listed(fleet, "*", "--kind", "fact")] == ["cora"] * 2


@pytest.mark.long
def test_the_real_hermes_moves_with_its_home_and_archive_and_takes_a_new_name(tmp_path):
    with hermes_fleet(tmp_path, hosts={"atlas": ["ops"], "borea": ["main"]}) as fleet:
        fleet.profile["provider"] = "fleetmem"
        fleet.run("apply")
        for action in ({"action": "add", "content": "Likes teal."}, {"action": "remove", "old_text": "teal"}):
            fleet.model.will_call("memory", target="memory", **action)
        fleet.model.will_call("memory", action="add", target="memory", content="Answers in Norwegian.")
        fleet.tell("ops", "The boiler supplier is Northwind.")
        fleet.drain()
        fleet.run("run", "--once", expect=None)
        (fleet.home("ops") / "large.bin").write_bytes(large := bytes(range(256)) * 2**15)

        for old, new, host in (("ops", "keeper", "atlas"), ("keeper", "warden", "borea")):
            fleet.inventory["agents"][new] = fleet.inventory["agents"].pop(old) | {"host": host}
            if host == "atlas":
                assert f"fleetmem apply --move {old}={new}" in fleet.run("apply", expect=1).err
            fleet.run("apply", "--move", f"{old}={new}")
            prompt = fleet.tell(new, "Who is the boiler supplier?").prompt
            assert "Northwind" in prompt and "Answers in Norwegian." in prompt
            assert (fleet.home(new) / "large.bin").read_bytes() == large
            entries = fleet.run("archive", "list", "--json").json["entries"]
            assert [(entry["agent"], entry["text"]) for entry in entries] == [(new, "Likes teal.")]
            assert {memory["agent"] for memory in listed(fleet, "*")} == {new}
        fleet.drain("borea")
        fleet.checks(expect=0)


@pytest.mark.long
def test_the_owners_commands_work_over_ssh_and_a_host_can_be_retired(tmp_path):
    with real_fleet(tmp_path) as fleet:
        fleet.inventory["sidecar"]["redact"] = True
        fleet.add_box("atlas", ["ops"])
        fleet.run("apply")
        fleet.agent("ops").store(
            "The wifi password is Zebra7horse. The nas is https://sam:Quartz9goat@nas/x."
        )
        fleet.add_box("borea", [])
        fleet.inventory["agents"]["ops"]["host"] = "borea"
        fleet.run("apply", "--move", "ops")
        fleet.run(
            "memory", "correct", id_of(fleet, "ops", "The nas is https://sam:[redacted]@"), "The nas is gone."
        )
        (secret := tmp_path / "text").write_text("Zebra7horse\n")
        fleet.run("memory", "erase", "--text-file", secret, "--yes")
        for box in fleet.boxes.values():
            assert not box.run("grep -rlia -e zebra7 -e quartz9 .local/share/fleetmem || true").stdout
        fleet.run("down", "--limit", "atlas")
        del fleet.inventory["hosts"]["atlas"]
        fleet.run("apply")
        assert fleet.agent("ops").facts() == ["The nas is gone.", "The wifi password is [erased]."]
