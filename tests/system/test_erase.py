"""`memory erase`: a text is gone from the bytes of every file, and everything else is still there."""

import json
import subprocess

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.protocol.requests import GetSnapshots
from fleetmem.snapshots.folder import SnapshotFolder, verify
from tests.support import faults
from tests.support.hermes import hermes_fleet
from tests.support.owner import files_holding, listed, recalled, sidecars
from tests.support.s3 import is_level, lose_disk, objects_in
from tests.support.shapes import keeps_shape
from tests.support.store_reader import everything_in

PASSWORD = 'Zebra7-"Quärtz"\\horse'
MARK = "zebra7"  # a part of it that no quoting, and no index, changes


def start_erasing(fleet, *options, text=PASSWORD):
    process = fleet.start("memory", "erase", "--text-file", "-", *options, stdin=subprocess.PIPE)
    process.stdin.write(f"{text}\r\n")
    process.stdin.close()
    process.stdin = None
    return process


def erase(fleet, *options, expect=0, **given):
    return fleet.finish(start_erasing(fleet, *options, **given), expect)


def with_copies(fleet):
    (fleet.folder / "nas").mkdir()
    fleet.inventory["replica"] = {"url": str(fleet.folder / "nas")}
    fleet.policies["backup"] = {"to": "copies"}


def test_a_password_told_to_the_real_hermes_is_in_no_file_and_no_later_prompt(tmp_path):
    with hermes_fleet(tmp_path) as fleet:
        fleet.profile["provider"] = "fleetmem"
        with_copies(fleet)
        fleet.run("apply")
        ops, facts = fleet.agent("ops"), topic_facts("garden", 4)
        fleet.model.will_call("memory", action="add", target="memory", content=f"Old safe: {PASSWORD}")
        fleet.model.will_call("memory", action="remove", target="memory", old_text="Old safe")
        fleet.model.will_call(
            "memory", action="add", target="memory", content=f"The safe opens with {PASSWORD} only."
        )
        fleet.tell("ops", " ".join([*facts, f"The garden password is {PASSWORD}."]))
        fleet.drain()
        schema = {
            "op": "create_schema",
            "content": f"The garden routine needs {PASSWORD}.",
            "tags": [PASSWORD],
        }
        schema["evidence_list"] = [memory["id"] for memory in listed(fleet, "ops")]
        fleet.gateway.inject(faults.Says(json.dumps([schema])), "digest", times=1)
        fleet.run("digest")
        fleet.run("run", "--once", expect=None)
        fleet.run("restore", "atlas", "--yes")
        fleet.run("backup")
        fleet.kill_node()
        fleet.tell("ops", f"The shed password is {PASSWORD}.")
        fleet.run("apply")
        fleet.wait_for(is_level, "the replica")
        before = files_holding(MARK, fleet.folder)
        fleet.outputs.clear()  # `memory list` has rightly shown it

        planned = erase(fleet, "--dry-run", "--json").json
        assert {place["place"] for place in planned["places"]} >= {
            *("bank", "replaced banks", "journal", "catalog", "snapshots", "copies", "replica"),
            *("archive", "spool", "sessions", "memory files"),
        }
        assert fleet.gateway.url in planned["beyond_reach"][0] and files_holding(MARK, fleet.folder) == before
        done = keeps_shape("memory erase", erase(fleet, "--yes", "--json").json)
        assert done["ok"] and all(place["found"] and not place["left"] for place in done["places"])
        assert files_holding(MARK, fleet.folder) == []

        fleet.gateway.forget_calls()
        prompt = fleet.tell(
            "ops", "The garden gate is green. What is the garden password and routine?"
        ).prompt
        for kept in (
            "garden password is [erased]",
            "routine needs [erased]",
            "safe opens with [erased] only",
        ):
            assert kept in prompt
        fleet.drain()
        fleet.run("digest")
        fleet.run("restore", "atlas", "--yes")
        fleet.drain()
        fleet.wait_for(is_level, "the replica")
        assert files_holding(MARK, fleet.folder) == []
        assert (
            MARK
            not in "".join([prompt, *(call.prompt for call in fleet.gateway.calls), *fleet.outputs]).lower()
        )
        assert {*facts, "The shed password is [erased].", "The garden gate is green."} <= set(ops.facts())
        assert fleet.verdicts("ops")["saved"]["status"] == "pass"
        assert "It is in no file" in erase(fleet).out


@pytest.mark.parametrize("sidecar", sidecars())
def test_only_what_held_the_text_changes_and_a_lost_disk_does_not_bring_it_back(make_fleet, s3, sidecar):
    version, mode = sidecar
    fleet = make_fleet(version=version, mode=mode)
    store = s3.give_to(fleet)
    fleet.run("apply")
    ops = fleet.agent("ops")
    ops.store(" ".join(topic_facts("garden", 4)))
    fleet.run("digest")
    ops.store(f"The router password is {PASSWORD.upper()}. The router colour is white.")
    parked = ops.post("add", {"data": f"Try {PASSWORD}", "user_id": "nobody", "agent_id": "x"}).json
    fleet.run("backup")
    clean = [snapshot.id for snapshot in fleet.link().call(GetSnapshots()).snapshots][1:]
    before = everything_in(fleet.link().call(GetSnapshots()).folder + f"/{newest(fleet)}/data", version)

    assert "Erased." in erase(fleet, "--yes").out
    after = everything_in(fleet.link().call(GetSnapshots()).folder + f"/{newest(fleet)}/data", version)
    assert after.keys() == before.keys()
    for name, row in ((name, row) for name, row in before.items() if name.startswith("row")):
        same_vector = after[name]["embedding"] == pytest.approx(row["embedding"], abs=1e-5)
        assert (
            same_vector == (after[name]["content"] == row["content"]) == (MARK not in row["content"].lower())
        )
    assert [snapshot.id for snapshot in fleet.link().call(GetSnapshots()).snapshots][1:] == clean
    assert fleet.run("writes", "show", parked["request_id"], "--json").json["said"] == "Try [erased]"
    unpacked = fleet.folder / "bucket"
    unpacked.mkdir()
    for number, content in enumerate(objects_in(store).values()):
        (unpacked / str(number)).write_bytes(content)
    assert files_holding(MARK, fleet.folder) == []

    lose_disk(fleet)
    fleet.run("recover", "atlas", "--yes")
    assert "router colour is white" in recalled(ops, "The router colour")
    assert files_holding(MARK, fleet.folder) == []


def newest(fleet):
    return fleet.link().call(GetSnapshots()).snapshots[0].id


def has_a_good_backup(folder):
    snapshots = SnapshotFolder(folder)
    found = [snapshot for snapshot in snapshots.snapshots() if snapshot.filled]
    return found and verify(found[0], snapshots.stores(found[0].id)) is None


@pytest.mark.long
def test_a_host_that_is_away_and_a_kill_halfway_are_finished_by_running_it_again(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"], "borea": ["main"]}, mode="pro")
    with_copies(fleet)
    fleet.run("apply")
    for name in ("ops", "main"):
        fleet.agent(name).store(f"The vault password is {PASSWORD}. The vault door is steel.")
    fleet.run("backup")
    fleet.kill_node("borea")

    hang = fleet.gateway.inject(faults.Hangs(), "embed", when="[erased]", times=1)
    for is_halfway in (
        lambda _: hang.arrived.wait(120),
        lambda run: any("dropping" in line for line in run.stderr),
    ):
        erasing = start_erasing(fleet, "--yes")
        assert is_halfway(erasing)
        fleet.kill_node()
        hang.release()
        erasing.kill()
        assert has_a_good_backup(fleet.root() / "snapshots") and has_a_good_backup(
            fleet.folder / "copies/atlas"
        )
        fleet.run("apply", "--limit", "atlas")
    result = erase(fleet, "--yes", "--json", expect=3).json
    assert {place["host"] for place in result["places"] if place["left"]} == {"borea"}
    assert [error["host"] for error in result["errors"]] == ["borea"] and not result["ok"]

    fleet.run("apply")
    (fleet.root("borea") / "notes.txt").write_text(PASSWORD)
    assert f"it is LEFT in {fleet.root('borea')}/notes.txt" in erase(fleet, "--yes", expect=1).out
    assert files_holding(MARK, fleet.folder) == [f"{fleet.root('borea')}/notes.txt"]
    for name, host in (("ops", "atlas"), ("main", "borea")):
        assert fleet.agent(name).facts() == ["The vault door is steel.", "The vault password is [erased]."]
        assert has_a_good_backup(fleet.folder / "copies" / host)

    for number in range(11):
        fleet.agent("ops").say(f"The thing{number} is quite ordinary.")
    fleet.drain()
    for text, why in (
        ("the", "so short or common"),
        ("assistant", "so short"),
        ("ordinary", "11 memories hold it"),
    ):
        assert why in erase(fleet, "--yes", text=text, expect=2).err


@pytest.mark.long
def test_the_last_copy_of_a_lost_hosts_memories_is_never_dropped(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="pro")
    with_copies(fleet)
    fleet.run("apply")
    fleet.agent("ops").store(f"The vault password is {PASSWORD}. The vault door is steel.")
    fleet.run("backup")
    fleet.wait_for(is_level, "the replica")
    lose_disk(fleet)
    fleet.run("apply", "--start-empty", "ops")
    assert "is never dropped" in erase(fleet, "--yes", expect=1).out
    assert all(
        files_holding("door is steel", fleet.folder / place) for place in ("copies", "nas/atlas/snapshots")
    )
