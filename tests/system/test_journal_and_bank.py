"""The journal and the bank part ways: one is lost, replaced or set back, and the other is not."""

import contextlib
import json
import sqlite3
import subprocess
import sys

import pytest

from fleetmem.protocol.imports import ReadBank
from fleetmem.protocol.requests import ListWrites
from tests.support.faults import Hangs
from tests.support.fleet import request, running_fleet
from tests.support.shapes import keeps_shape
from tests.support.tools import NEWEST_IN_CI
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("journal"), mode="pro") as fleet:
        yield fleet


def edit(agent, method, memory_id, body=None, wait=120):
    return request(agent.port, method, f"/api/v1/memories/{memory_id}", body, {"Prefer": f"wait={wait}"})


def id_of(agent, words):
    (memory_id,) = [memory["memory_id"] for memory in agent.memories() if words in memory["content"]]
    return memory_id


def delete_journal(fleet):
    for file in fleet.root().glob("journal.db*"):
        file.unlink()


def test_a_journal_deleted_under_an_idle_node_is_written_back(fleet):
    stored = fleet.agent("ops").store("The piano keeper is the school.")
    delete_journal(fleet)

    wait_until((fleet.root() / "journal.db").exists, "the journal's return")

    journal = fleet.checks(expect=1)["journal"]
    assert journal["status"] == "fail" and "nothing is lost" in journal["evidence"]
    assert fleet.write(stored).state == "stored"
    acknowledged = fleet.run("writes", "acknowledge", "atlas", "--yes", "--json").json
    keeps_shape("writes acknowledge", acknowledged)
    assert acknowledged["losses"][0]["whole"]


def test_queued_writes_that_went_with_the_journal_fail_verify_until_that_is_acknowledged(fleet):
    fleet.agent("ops").store("The kettle colour is red.")
    fleet.run("down")
    (fleet.root() / "downed").unlink()
    node = subprocess.Popen([sys.executable, "-m", "fleetmem.node", fleet.root()])
    fleet.wait_for(lambda report: report.state == "waiting_for_secrets", "the node")
    for number in range(3):
        fleet.agent("ops").say(f"The shelf {number} colour is green.")
    fleet.kill_node()
    node.wait()
    delete_journal(fleet)

    fleet.run("apply", expect=None)

    journal = fleet.checks(expect=1)["journal"]
    assert (journal["status"], journal["actual"]) == ("fail", "3 undelivered writes may be lost")
    assert "fleetmem writes acknowledge atlas" in journal["fix"]
    fleet.run("writes", "acknowledge", "atlas", expect=2)
    assert "3 may be lost" in fleet.run("writes", "acknowledge", "atlas", "--yes").out
    assert fleet.checks()["journal"]["status"] == "pass"


def test_an_edit_of_a_memory_that_the_journal_never_saw_makes_only_its_own_user_wait(fleet):
    ops, main = fleet.agent("ops"), fleet.agent("main")
    (memory_id,) = ops.store("The ladder location is the garage.")["memory_ids"]
    with contextlib.closing(sqlite3.connect(fleet.root() / "journal.db")) as db, db:
        db.execute("DELETE FROM made")  # as in an adopted bank
    hang = fleet.gateway.inject(Hangs(), "extract", times=1, when="boiler")
    try:
        slow = ops.say("The boiler supplier is Northwind.")
        delete = edit(ops, "DELETE", memory_id, wait=0).json
        assert edit(main, "DELETE", "no-such-memory", wait=30).status == 404
        assert not main.say("The attic size is large.", {"Prefer": "wait=30"}).get("queued")
        assert (fleet.write(slow).state, fleet.write(delete).state) == ("delivering", "queued")
    finally:
        hang.release()
    assert fleet.ended(delete).state == "stored" and "ladder" not in str(ops.facts())


def test_a_long_list_of_writes_comes_whole_and_in_order(fleet):
    earlier = [write.id for write in fleet.link().call(ListWrites(states=["dropped"])).writes]
    ids = [f"old-{number}" for number in range(4100)]
    with contextlib.closing(sqlite3.connect(fleet.root() / "journal.db")) as db, db:
        insert = (
            "INSERT INTO writes (id, kind, lane, received_at, state) VALUES (?, 'add', 'x', 1, 'dropped')"
        )
        db.executemany(insert, [(write_id,) for write_id in ids])
    listed = fleet.run("writes", "list", "--state", "dropped", "--json").json
    assert [write["id"] for write in listed["writes"]] == earlier + ids
    assert not fleet.report().journal.losses
    assert len(fleet.link().call(ListWrites(limit=100)).writes) == 100


def test_what_was_imported_before_is_about_this_bank(fleet, tmp_path):
    facts = ["The ferry is late.", "The lamp is brass."]
    source = tmp_path / "facts.jsonl"
    source.write_text("".join(json.dumps({"content": fact}) + "\n" for fact in facts))
    main = fleet.agent("main")

    def migrate():
        report = fleet.run("migrate", source, "--from", "jsonl", "--agent", "main", "--json").json
        return report["stored"], report["dropped"]

    assert migrate() == (2, {})
    edit(main, "DELETE", id_of(main, "ferry"))
    assert migrate() == (0, {"already_stored": 1, "imported_before": 1})

    fleet.inventory["hosts"]["atlas"]["data_dir"] = str(tmp_path / "fresh")
    fleet.run("apply", "--start-empty", "ops", "--start-empty", "main")
    fleet.run("backup")
    assert migrate() == (2, {}) and main.facts() == facts

    fleet.run("restore", "atlas", "--yes", "--no-replay")
    assert migrate() == (2, {}) and main.facts() == facts


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_in_lite_mode_a_delete_and_an_edit_survive_a_restore(make_fleet, version):
    fleet = make_fleet(version=version, mode="lite", hosts={"atlas": ["ops"]})
    fleet.run("apply")
    ops = fleet.agent("ops")

    def held():
        return sorted(row.content for row in fleet.link().call(ReadBank(agent="ops")).rows)

    def store(*things):
        return {thing: ops.store(f"The {thing} is grey.")["memory_id"] for thing in things}

    ids = store("old safe", "old attic")
    fleet.run("backup")
    ids |= store("new safe", "new attic", "ladder")
    for age in ("old", "new"):
        edit(ops, "DELETE", ids[f"{age} safe"])
        edit(ops, "PUT", ids[f"{age} attic"], {"content": f"The {age} attic is huge."})
    expected = held()
    assert "safe" not in str(expected) and str(expected).count("attic is huge") == 2

    fleet.run("restore", "atlas", "--yes")

    assert held() == expected
    edit(ops, "DELETE", ids["ladder"])  # the replay has given it another id
    assert held() == [text for text in expected if "ladder" not in text] != expected
