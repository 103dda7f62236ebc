"""A restore brings back the very same bank from the journal's effects, and asks the model nothing."""

import json
import time
from datetime import UTC, datetime

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support import faults
from tests.support.fleet import request
from tests.support.store_reader import differences, everything_in
from tests.support.tools import NEWEST_IN_CI

WAIT = {"Prefer": "wait=120"}
LONG = pytest.mark.long


def chats(gateway):
    return [call for call in gateway.calls if call.stage != "embed"]


def restored_and_replaced(fleet, version, *options):
    """The bank after a restore, and the one that it replaced."""
    fleet.gateway.forget_calls()
    result = fleet.run("restore", "atlas", "--yes", "--json", *options).json
    assert chats(fleet.gateway) == [] and result["exact"] == result["replayed"] > 0
    fleet.run("down")
    folders = (fleet.data_dir() / "data", result["replaced_bank"])
    return [everything_in(folder, version) for folder in folders]


@pytest.mark.parametrize(
    ("version", "mode"),
    [
        ("2.0.6", "ultra"),
        pytest.param("1.2.21", "ultra", marks=LONG),
        *(pytest.param(v, mode, marks=LONG) for v in ("1.2.21", "2.0.6") for mode in ("pro", "lite")),
    ],
)
def test_every_kind_of_change_comes_back_as_it_was(make_fleet, version, mode):
    fleet = make_fleet(version=version, mode=mode)
    fleet.run("apply")
    ops, main = fleet.agent("ops"), fleet.agent("main")
    ops.store(" ".join(topic_facts("garden", 5)))
    main.store("The piano keeper is the school.")
    (first,) = fleet.run("backup", "--json").json["windows"]

    ops.store("The garden colour is blue.")
    ops.store(" ".join(topic_facts("kitchen", 5)))
    ops.store("Thanks!")
    ops.store("The list is [1, 2]. The map is {a: 1}. Remind me to bleed the boiler.")
    fleet.run("digest")
    ops.store("The kitchen budget is huge.")
    for method, body in (("PUT", {"content": "The attic size is huge."}), ("DELETE", None)):
        stored = ops.store(f"The attic {method.lower()} is small.")
        memory_id = (stored.get("memory_ids") or [stored["memory_id"]])[0]
        assert request(ops.port, method, f"/api/v1/memories/{memory_id}", body, WAIT).status == 200
    main.store("The piano colour is white.")
    main.post("delete_all", {"user_id": main.user_id})
    main.store("The piano colour is black.")
    source = fleet.folder / "facts.jsonl"
    source.write_text(json.dumps({"content": "The kayak keeper is the club.", "created_at": "2026-01-02"}))
    fleet.run("migrate", source, "--from", "jsonl", "--agent", "main")

    restored, replaced = restored_and_replaced(fleet, version, "--snapshot", first["snapshot"])
    assert differences(restored, replaced) == []
    assert "kayak" in str(restored) and "white" not in str(restored)
    assert any(thing.get("layer") == "l6_schema" for thing in restored.values()) == (mode == "ultra")

    fleet.run("apply")  # and so does a bank that was itself restored, and has been written to since
    ops.store("The kitchen budget is tiny.")
    assert fleet.wait_for(lambda r: r.catalog.in_stores == r.catalog.memories, "the catalog to be level")
    assert differences(*restored_and_replaced(fleet, version, "--snapshot", first["snapshot"])) == []


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_until_takes_a_write_that_came_before_it_and_was_stored_after_a_later_one(make_fleet, version):
    fleet = make_fleet(version=version)
    fleet.run("apply")
    fleet.run("backup")
    ops, main = fleet.agent("ops"), fleet.agent("main")
    hang = fleet.gateway.inject(faults.Hangs(), "extract", when="kettle", times=1)
    slow = ops.say("The kettle colour is red.")
    assert hang.arrived.wait(60)
    moment = datetime.fromtimestamp(time.time(), UTC).isoformat()
    main.store("The safe code is seven.")
    hang.release()
    fleet.ended(slow)
    before = ops.memories()

    fleet.gateway.forget_calls()
    fleet.run("restore", "atlas", "--yes", "--until", moment)

    assert chats(fleet.gateway) == []
    assert ops.memories() == before and ops.facts() and main.facts() == []


def test_a_restore_without_the_embedder_keeps_the_old_bank(make_fleet):
    fleet = make_fleet()
    fleet.run("apply")
    fleet.run("backup")
    fleet.agent("ops").store("The kettle colour is red.")
    fleet.gateway.inject(faults.HttpStatus(401), "embed")

    said = fleet.run("restore", "atlas", "--yes", expect=1).text

    assert "the embedder is needed" in said and "the bank is as it was" in said
    assert fleet.agent("ops").facts() == ["The kettle colour is red."]
