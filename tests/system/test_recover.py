"""A dead disk loses nothing: the replica on a real S3 server and in a folder, and `recover`."""

import gzip
import shutil
import sqlite3
from contextlib import closing

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support import faults
from tests.support.fleet import KEY_MARK
from tests.support.hermes import AGENT_KEY_MARK, hermes_fleet
from tests.support.s3 import ACCESS_KEY, is_level, lose_disk, objects_in
from tests.support.secret_hunt import places_holding
from tests.support.shapes import keeps_shape
from tests.support.store_reader import differences, everything_in
from tests.support.tools import NEWEST_IN_CI
from tests.support.waiting import free_port, wait_until

PIANO, KETTLE, SAFE = (
    "The piano keeper is the school.",
    "The kettle colour is red.",
    "The safe code is seven.",
)


def level(fleet):
    return fleet.wait_for(is_level, "the replica to be level")


def in_a_folder(fleet):
    (nas := fleet.folder / "nas").mkdir()
    fleet.inventory["replica"] = {"url": str(nas)}
    return nas / "atlas"


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_a_host_comes_back_at_a_new_address_with_no_state_and_the_old_one_cannot_write(
    make_fleet, s3, version
):
    fleet = make_fleet(version=version)
    store = s3.give_to(fleet, encrypted=True)
    fleet.run("apply")
    ops, old_host = fleet.agent("ops"), dict(fleet.inventory["hosts"]["atlas"])
    ops.store(" ".join(topic_facts("garden", 5)))
    fleet.run("digest")
    for fact in ("The garden colour is blue.", SAFE):
        ops.store(fact)
    ops.delete(SAFE)
    fleet.drain()
    hang = fleet.gateway.inject(faults.Hangs(), "extract", when="kettle", times=1)
    queued = ops.say(KETTLE)
    assert hang.arrived.wait(60)
    level(fleet)
    assert fleet.checks(expect=0)["replica"]["status"] == "pass"
    assert fleet.run("status", "--json").json["hosts"][0]["replica_lag_seconds"] == 0
    fleet.kill_node()
    before = everything_in(fleet.data_dir() / "data", version)
    plain = {name.rpartition("/")[2] for name, content in objects_in(store).items() if content[:4] != b"age-"}
    assert plain == {"replica.json", "claim"}

    shutil.rmtree(fleet.state)
    fleet.inventory["hosts"]["atlas"] |= {"root": str(fleet.folder / "new"), "port": free_port()}
    assert "`fleetmem recover atlas`" in fleet.run("apply", expect=1).err
    fleet.env["PASSPHRASE"], right = "another", fleet.env["PASSPHRASE"]
    assert "the passphrase is not the one" in fleet.run("recover", "atlas", "--yes", expect=1).err
    fleet.env["PASSPHRASE"], untouched = right, objects_in(store)
    said = fleet.run("recover", "atlas", "--dry-run").err
    assert "from its replica, up to 20" in said and "1 write still queued" in said
    fleet.run("recover", "atlas", expect=2)
    assert not fleet.root().exists() or not list(fleet.root().glob("**/*.db"))
    assert objects_in(store) == untouched
    fleet.gateway.forget_calls()
    result = keeps_shape("recover", fleet.run("recover", "atlas", "--yes", "--json").json)

    assert fleet.ended(queued).state == "stored" and result["exact"] == result["replayed"] == 3
    assert [KETTLE in call.prompt for call in fleet.gateway.calls_to("extract")].count(True) == 1
    assert not fleet.gateway.calls_to("digest") and fleet.agent("ops").facts().count(KETTLE) == 1
    level(fleet)
    assert (
        "no changes" in fleet.run("apply").out
        and "not lost" in fleet.run("recover", "atlas", "-y", expect=1).err
    )
    fleet.run("down")
    after = everything_in(fleet.data_dir() / "data", version)
    stored = {name: thing for name, thing in before.items() if "kettle" not in str(thing)}
    assert differences(stored, {name: after.get(name, {}) for name in stored}) == []
    assert any(thing.get("layer") == "l6_schema" for thing in stored.values())

    fleet.inventory["hosts"]["atlas"], recovered = old_host, objects_in(store)
    shutil.rmtree(fleet.state)
    fleet.run("apply")
    fleet.agent("ops").store(PIANO)
    fleet.run("backup")
    assert fleet.checks("--deep", expect=1)["replica"]["actual"] == "another machine has taken it over"
    assert objects_in(store) == recovered
    for secret in ("5ecret", ACCESS_KEY):
        assert places_holding(secret, fleet.folder, fleet.outputs) == []


def test_a_dead_replica_delays_nobody_raises_its_alert_and_catches_up(make_fleet, s3, line):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="pro")
    store = s3.give_to(fleet, line)
    fleet.policies["backup"] = {"keep": {"daily": 1, "weekly": 0}}
    fleet.env["S3_KEY"], right = "wrong-5ecret", fleet.env["S3_KEY"]
    refused = fleet.run("apply", expect=1).err
    assert "SignatureDoesNotMatch" in refused and ACCESS_KEY not in refused
    fleet.env["S3_KEY"] = right
    fleet.run("apply")
    ops = fleet.agent("ops")
    level(fleet)

    line.state = "silent"
    ops.store(PIANO)
    assert "school" in ops.recall("piano keeper") and fleet.report().replica.lag > 0
    line.state = "cut"
    ops.store(KETTLE)
    (window,) = fleet.run("backup", "--json").json["windows"]
    fleet.wait_for(lambda report: report.replica.problem, "the fault to show")
    assert [alert["name"] for alert in fleet.run("run", "--once", "--json", expect=None).json["alerts"]] == [
        "replica_behind"
    ]
    fleet.kill_node()
    fleet.run("apply")
    line.state = "open"
    ops.store(SAFE)
    level(fleet)

    def kept():
        return {name.split("/")[2] for name in objects_in(store) if "/snapshots/" in name}

    wait_until(lambda: kept() == {window["snapshot"]}, "the older snapshot to be pruned")
    assert fleet.run("run", "--once", "--json").json["alerts"] == []
    lose_disk(fleet)
    assert "fleetmem recover atlas" in fleet.checks(expect=1)["collection"]["fix"]
    assert "fleetmem recover atlas" in fleet.run("restore", "atlas", "--yes", expect=1).err
    fleet.run("recover", "atlas", "--yes")
    assert ops.facts() == [KETTLE, PIANO, SAFE]


@pytest.mark.long
def test_damage_is_found_and_mended_and_a_recovery_says_what_it_costs(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="pro")
    replica = in_a_folder(fleet)
    fleet.run("apply")
    ops = fleet.agent("ops")
    level(fleet)  # first, or the base that follows the first snapshot might hold the write, and no segment
    ops.store(PIANO)
    level(fleet)
    assert "root's file system" in fleet.checks()["replica"]["evidence"]
    for pattern in ("snapshots/*/stores", "journal/*/log-*"):
        max(replica.glob(pattern)).write_bytes(b"rot")
    check = fleet.checks("--deep")["replica"]
    assert check["status"] == "warn" and "is damaged" in check["evidence"]
    for fact in (KETTLE, SAFE):
        level(fleet)
        last_whole = set(replica.glob("journal/*/log-*"))
        ops.store(fact)
    ops.say("The attic size is small.")
    fleet.drain()
    level(fleet)
    lose_disk(fleet)
    assert fleet.run("recover", "atlas", "--dry-run", "--json").json["gaps"] == []

    replica.rename(other := replica.with_name("nas"))
    fleet.inventory["hosts"]["nas"] = fleet.inventory["hosts"].pop("atlas")
    fleet.inventory["agents"]["ops"]["host"] = "nas"
    assert "is the replica of atlas, not of nas" in fleet.run("recover", "nas", "-y", expect=1).err
    other.rename(replica)
    fleet.inventory["hosts"]["atlas"] = fleet.inventory["hosts"].pop("nas")
    fleet.inventory["agents"]["ops"] = {"host": "atlas", "user_id": "another-fleets"}
    assert "another host's replica" in fleet.run("recover", "atlas", "-y", expect=1).err
    del fleet.inventory["agents"]["ops"]["user_id"]

    min(set(replica.glob("journal/*/log-*")) - last_whole).write_bytes(b"rot")
    refused = fleet.run("recover", "atlas", "--yes", expect=1).err
    assert "is damaged, so the journal comes back up to 20" in refused and "--partial" in refused
    assert not fleet.root().exists()
    fleet.run("recover", "atlas", "--yes", "--partial")
    assert ops.facts() == [KETTLE, PIANO]


@pytest.mark.parametrize("source", ["replica", pytest.param("copies", marks=pytest.mark.long)])
@pytest.mark.long
def test_a_host_comes_back_with_another_embedder(make_fleet, source):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    if source == "replica":
        in_a_folder(fleet)
    fleet.policies["backup"] = {"to": "copies"}
    fleet.run("apply")
    ops = fleet.agent("ops")
    ops.store(" ".join([PIANO, *topic_facts("garden", 5)]))
    fleet.run("backup")
    if source == "replica":
        fleet.run("digest")
        ops.store(KETTLE)
        level(fleet)
    before = ops.memories()
    lose_disk(fleet)
    fleet.inventory["sidecar"]["embedder"] = {"model": "another-embedder", "dims": 128}
    fleet.gateway.forget_calls()

    said = fleet.run("recover", "atlas", "--yes").err

    assert "embedded again" in said and {call.model for call in fleet.gateway.calls_to("embed")} == {
        "another-embedder"
    }
    assert ops.memories() == before and "school" in ops.recall("piano keeper")
    assert ("garden routine" in ops.recall("garden routine")) == (source == "replica")
    fleet.run("verify")


def test_hermes_gets_its_memory_files_its_sessions_and_its_archive_back(tmp_path):
    with hermes_fleet(tmp_path, hosts={"atlas": ["ops"]}, mode="pro") as fleet:
        replica = in_a_folder(fleet)
        fleet.profile |= {"provider": "fleetmem", "archive": "review"}
        fleet.run("apply")
        fleet.tell("ops", PIANO)
        for entries in ("The van is red.\n§\nThe pond is deep.", "The pond is deep."):
            (fleet.home("ops") / "memories/MEMORY.md").write_text(entries)
            archived = fleet.run("archive", "list", "--json").json["entries"]
        fleet.run("backup")
        level(fleet)
        for file in filter(
            lambda file: file.is_file() and file.name not in ("claim", "replica.json"), replica.rglob("*")
        ):
            content = gzip.decompress(file.read_bytes())
            assert KEY_MARK.encode() not in content and AGENT_KEY_MARK.encode() not in content
        lose_disk(fleet)
        shutil.rmtree(fleet.user_home / ".hermes")

        assert "memory files and sessions of ops" in fleet.run("recover", "atlas", "--yes").err

        with closing(sqlite3.connect(fleet.home("ops") / "state.db")) as db:
            assert (PIANO,) in db.execute("SELECT content FROM messages").fetchall()
        assert fleet.run("archive", "list", "--json").json["entries"] == archived != []
        prompt = fleet.tell("ops", "Who is the piano keeper?").prompt
        assert "The pond is deep." in prompt and PIANO in prompt
        fleet.run("verify")


@pytest.mark.long
def test_a_recovery_keeps_out_what_a_restore_left_out_and_can_be_run_again(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="pro")
    in_a_folder(fleet)
    fleet.run("apply")
    ops = fleet.agent("ops")
    ops.store(PIANO)
    first = fleet.run("backup", "--json").json["windows"][0]["snapshot"]
    ops.store(SAFE)
    fleet.run("backup")
    fleet.run("restore", "atlas", "--yes", "--snapshot", first, "--no-replay")
    ops.store(KETTLE)
    level(fleet)
    lose_disk(fleet)

    fleet.gateway.inject(faults.HttpStatus(401), "embed")
    assert "recover again" in fleet.run("recover", "atlas", "--yes", expect=1).out
    meanwhile = ops.say("The attic size is small.")
    fleet.gateway.heal()
    assert fleet.run("recover", "atlas", "--yes", "--json").json["source"] == "host"
    assert fleet.ended(meanwhile).state == "stored"
    assert ops.facts() == ["The attic size is small.", KETTLE, PIANO]

    level(fleet)  # with only its bank and its snapshots lost, the host's own journal serves
    shutil.rmtree(fleet.root() / "snapshots")
    (fleet.root() / "snapshots").mkdir()
    shutil.rmtree(fleet.data_dir())
    fleet.wait_for(lambda report: report.state == "blocked", "the loss to be noticed")
    result = fleet.run("recover", "atlas", "--yes", "--json").json
    assert (result["source"], result["up_to"], len(ops.facts())) == ("replica", None, 3)
