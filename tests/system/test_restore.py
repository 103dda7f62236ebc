"""A ruined store loses nothing, and brings back nothing that was deleted."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support import faults
from tests.support.fleet import request
from tests.support.tools import NEWEST_IN_CI


def ruin(fleet, name):
    """Overwrite a store's file under a sidecar that has just been killed, and start its node again."""
    fleet.kill_node()
    (fleet.data_dir() / "data" / name).write_bytes(b"\xde\xad" * 40_000)
    fleet.run("apply", expect=1)


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_a_ruined_store_is_restored_with_every_acknowledged_fact_and_no_deleted_one(make_fleet, version):
    fleet = make_fleet(version=version)
    fleet.run("apply")
    ops, main = fleet.agent("ops"), fleet.agent("main")
    for fact in topic_facts("garden", 4):
        ops.store(fact)
    main.store("The piano keeper is the school.")
    fleet.run("backup")
    ops.store("The garden colour is blue.")
    ops.store("The safe code is seven. The kettle colour is red.")
    stale_id = ops.store("The ladder location is the garage.")["memory_ids"][0]
    edited_id = ops.store("The attic size is small.")["memory_ids"][0]
    request(ops.port, "PUT", f"/api/v1/memories/{edited_id}", {"content": "The attic size is huge."})
    fleet.drain()
    for fact in ("The safe code is seven.", "The garden budget is modest."):
        ops.delete(fact)
    main.post("delete_all", {"user_id": main.user_id})
    main.store("The piano colour is black.")
    fleet.drain()
    expected = ops.facts()

    ruin(fleet, "vector_db/chroma.sqlite3")
    assert fleet.checks(expect=1)["collection"]["fix"] == "fleetmem recover atlas"
    fleet.run("backup", expect=1)
    while_ruined = ops.say("The boiler supplier is Northwind.")
    assert fleet.run("restore", "atlas", "--dry-run", "--json").json["replayed"] == 9
    fleet.run("restore", "atlas", expect=2)
    restored = fleet.run("restore", "atlas", "--yes", "--json").json

    assert fleet.ended(while_ruined).state == "stored"
    assert ops.facts() == sorted([*expected, "The boiler supplier is Northwind."])
    assert "safe" not in str(ops.facts()) and "The attic size is huge." in ops.facts()
    assert main.facts() == ["The piano colour is black."]
    assert (fleet.data_dir() / restored["replaced_bank"] / "vector_db/chroma.sqlite3").read_bytes()[
        :2
    ] == b"\xde\xad"
    request(ops.port, "DELETE", f"/api/v1/memories/{stale_id}", headers={"Prefer": "wait=120"})
    assert "ladder" not in str(ops.facts())
    fleet.run("verify")


def test_a_restore_can_stop_short_and_a_copy_restores_onto_a_new_host(make_fleet, gateway):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.policies["backup"] = {"to": "copies"}
    fleet.run("apply")
    ops = fleet.agent("ops")
    kept, early, late = (
        "The piano keeper is the school.",
        "The kettle colour is red.",
        "The safe code is seven.",
    )
    ops.store(kept)
    (window,) = fleet.run("backup", "--json").json["windows"]
    ops.store(early)
    moment = datetime.now(UTC).isoformat()
    secret = ops.store(late)

    fleet.run("restore", "atlas", "--yes", "--until", moment)
    assert ops.facts() == [early, kept] and fleet.write(secret).state == "dropped"
    fleet.run("restore", "atlas", "--yes", "--no-replay")
    assert ops.facts() == [kept]
    fleet.run("restore", "atlas", "--yes")
    assert ops.facts() == [early, kept, late]

    # The model now words the deleted fact differently, so no delete could find it.
    ops.delete(late)
    reworded = {"memory": [{"content": "The code of the safe is 7.", "tags": [], "owner": "user"}]}
    gateway.inject(faults.Says(json.dumps(reworded)), "extract", when=late)
    assert "parked" in fleet.run("restore", "atlas", "--yes", "--ask-model", expect=1).err
    assert ops.facts() == [early, kept] and fleet.write(secret).state == "parked"

    ruin(fleet, "kuzu_db.wal")
    graph = fleet.checks(expect=1)["graph"]
    assert graph["status"] == "fail" and "fleetmem restore atlas" in graph["fix"]
    assert (fleet.data_dir() / "data/kuzu_db.wal").read_bytes()[:2] == b"\xde\xad"
    (fleet.root() / "snapshots" / window["snapshot"] / "data/kuzu_db").write_bytes(b"rot")
    assert "checksum" in fleet.run("restore", "atlas", "--yes", expect=1).err
    fleet.kill_node()
    shutil.rmtree(fleet.data_dir())
    assert "is gone" in fleet.run("apply", expect=1).text  # an empty bank is not served as if all were well
    fleet.kill_node()

    successor = make_fleet(hosts={"nas": ["ops"]})
    successor.run("apply")
    successor.agent("ops").store(early)
    successor.run("restore", "nas", "--yes", "--from", fleet.folder / "copies")
    assert successor.agent("ops").facts() == [early, kept]

    (snapshot,) = successor.run("backup", "--json").json["windows"]
    (successor.root("nas") / "snapshots" / snapshot["snapshot"] / "manifest.json").write_text("{")
    assert f"{snapshot['snapshot']}/manifest.json is" in successor.run("backup", "list", expect=1).err
