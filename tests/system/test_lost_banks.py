"""An empty bank never stands in for a lost one, whatever the mode and however it was lost."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

from fleetmem.host.node import control
from fleetmem.protocol.imports import ReadBank
from tests.support.waiting import wait_until

PIANO, KETTLE = "The piano keeper is the school.", "The kettle colour is red."


def held(fleet):
    return " ".join(row.content for row in fleet.link().call(ReadBank(agent="ops")).rows)


def named(text, command):
    """The command as the message prints it."""
    return shlex.split(re.search(rf"`fleetmem ({command} [^`]+)`", text)[1])


def lose_root(fleet):
    fleet.kill_node()
    shutil.rmtree(fleet.root())


def test_a_host_that_lost_its_root_is_refused_and_comes_back_by_the_command_that_is_named(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.policies["backup"] = {"to": "my copies"}
    fleet.run("apply")
    fleet.agent("ops").store(PIANO)
    fleet.run("backup")
    lose_root(fleet)

    assert "never applied" not in fleet.run("status", expect=1).out
    assert "fleetmem recover atlas" in fleet.checks(expect=1)["collection"]["fix"]
    assert [copy["host"] for copy in fleet.run("backup", "list", "--json", expect=1).json["copies"]] == [
        "atlas"
    ]
    shutil.rmtree(fleet.state)  # only the copies still know
    recover = named(fleet.run("apply", expect=1).err, "recover")
    fleet.run(*recover, "--dry-run")
    assert not fleet.root().exists()
    fleet.run(*recover, "--yes")

    assert fleet.agent("ops").facts() == [PIANO]
    assert "no changes" in fleet.run("apply").out


def test_a_lite_bank_that_is_lost_under_its_runner_is_not_served_until_it_is_restored(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="lite")
    fleet.run("apply")
    ops = fleet.agent("ops")
    ops.store(PIANO)
    fleet.run("backup")
    ops.store(KETTLE)

    with closing(sqlite3.connect(fleet.data_dir() / "data/vector_db/chroma.sqlite3")) as db, db:
        db.execute("DELETE FROM embeddings")

    assert "is empty" in fleet.wait_for(lambda r: r.state == "blocked", "the refusal").obstacle.message
    assert "fleetmem recover atlas" in fleet.run("status", expect=1).out.replace("\n ", "")
    assert "fleetmem recover atlas" in fleet.run("backup", expect=1).text
    fleet.run("restore", "atlas", "--yes")
    assert PIANO in held(fleet) and KETTLE in held(fleet)

    ops.post("delete_all", {"user_id": ops.user_id})
    fleet.drain()
    fleet.run("backup")
    assert fleet.report().state == "serving" and held(fleet) == ""


@pytest.mark.long
def test_a_node_ends_with_its_root_and_the_state_alone_refuses_until_told_to_start_empty(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="lite")
    fleet.run("apply")
    fleet.agent("ops").store(PIANO)

    moved = fleet.root().rename(fleet.folder / "elsewhere")
    wait_until(lambda: not control.is_running(str(moved)), "the node's end")

    fleet.run(*named(fleet.run("plan", expect=1).out, "apply"))
    fleet.agent("ops").store(KETTLE)
    fleet.kill_node()
    (fleet.data_dir() / "data/vector_db/chroma.sqlite3").write_bytes(b"")
    for journal in fleet.root().glob("journal.db*"):
        journal.unlink()
    assert "is gone" in fleet.run("apply", expect=1).text
    assert "--start-empty ops" in fleet.run("restore", "atlas", "--yes", expect=1).err
    fleet.inventory["hosts"]["atlas"]["data_dir"] = str(fleet.folder / "other")
    fleet.run("apply", expect=1)
    del fleet.inventory["hosts"]["atlas"]["data_dir"]
    fleet.run("apply", "--start-empty", "ops")
    fleet.agent("ops").store(PIANO)
    assert KETTLE not in held(fleet)


@pytest.mark.long
def test_the_snapshots_of_a_takeover_and_a_repair_are_copied_and_a_lost_bank_is_restored_from_them(
    make_fleet,
):
    before = make_fleet(hosts={"atlas": ["ops"]})
    before.run("apply")
    before.agent("ops").store(PIANO)
    before.run("down")
    (before.data_dir() / "data/fleetmem-bank.json").unlink()  # as a stock sidecar leaves it
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.inventory["hosts"]["atlas"]["data_dir"] = str(before.data_dir())
    fleet.policies["backup"] = {"to": "copies"}

    fleet.run("apply")
    fleet.kill_node()
    shutil.rmtree(fleet.data_dir())
    shutil.rmtree(fleet.root() / "snapshots")

    assert "is gone" in fleet.run("apply", expect=1).text
    fleet.run("restore", "atlas", "--yes")
    assert fleet.agent("ops").facts() == [PIANO]
    fleet.run("repair", "embeddings", "atlas", "--all", "--yes")
    listed = fleet.run("backup", "list", "--json").json
    assert [s["id"] for s in listed["copies"]] == [s["id"] for s in listed["snapshots"]]
    assert len(listed["copies"]) == 3


def test_a_memory_that_vanishes_under_the_runner_fails_verify_and_is_restored(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="pro")
    fleet.run("apply")
    fleet.run("backup")
    for fact in (PIANO, KETTLE):
        fleet.agent("ops").store(fact)
    assert fleet.wait_for(lambda report: report.catalog.in_stores, "both counts").catalog.in_stores == 2

    with closing(sqlite3.connect(fleet.data_dir() / "data/vector_db/chroma.sqlite3")) as db, db:
        db.execute(
            "DELETE FROM embeddings WHERE id IN (SELECT id FROM embedding_metadata WHERE string_value = ?)",
            (PIANO,),
        )

    check = fleet.checks(expect=1)["catalog"]
    assert check["actual"] == "1 current memories in the stores, and 2 in the catalog"
    fleet.run("restore", "atlas", "--yes")
    assert fleet.agent("ops").facts() == [KETTLE, PIANO]
