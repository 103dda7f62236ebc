"""What fleetmem promises, on every vector store. Set QDRANT_URL to have a Qdrant server tried too."""

import itertools
import shutil

import pytest

from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from tests.support import faults
from tests.support.fleet import KEY, LocalFleet
from tests.support.owner import believed, files_holding, id_of, listed, recalled
from tests.support.s3 import is_level, lose_disk
from tests.support.store_reader import differences
from tests.support.stores import STORES, rows_in_store, server_for, use_store
from tests.support.tools import HY_VERSIONS
from tests.support.waiting import free_port
from tests.system.test_erase import MARK, PASSWORD, erase, with_copies

long = pytest.mark.long
IN_CI = [("qdrant", "2.0.6"), ("faiss", "1.2.21")]
SETUPS = [
    pytest.param(pair, id="-".join(pair), marks=() if pair in IN_CI else long)
    for pair in itertools.product(STORES, HY_VERSIONS)
]


@pytest.fixture(scope="module", params=SETUPS)
def fleet(request, tmp_path_factory):
    (store, version), folder = request.param, tmp_path_factory.mktemp("contract")
    with (
        server_for(store, folder / "server") as server,
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        LocalFleet(folder / "fleet", gateway, version=version) as fleet,
    ):
        use_store(fleet, store, server)
        with_copies(fleet)
        fleet.run("apply")
        fleet.agent("main").store("The piano is black.")
        yield fleet


def contents(fleet):
    return [row["content"] for row in rows_in_store(fleet).values()]


def test_a_fact_is_recalled_by_its_agent_alone_and_replaced_by_a_newer_one(fleet):
    ops = fleet.agent("ops")
    ops.store("The accountant is Greta. My name is Sam. Remind me to renew the domain.")
    ops.store("The accountant is Olaf.")
    found = believed(ops, "Who is the accountant?")
    assert "Olaf" in found and "Greta" not in found and "piano" not in recalled(ops, "The piano is black.")
    assert "renew the domain" in str(ops.search("Remind me to renew the domain.")["memories"]["proactive"])

    fleet.run("memory", "correct", id_of(fleet, "ops", "Olaf"), "The accountant is Ines.")
    assert "Ines" in believed(ops, "Who is the accountant?")
    assert "Ines" in fleet.run("export", "ops").out
    fleet.run("memory", "forget", id_of(fleet, "ops", "Ines"), "--yes")
    assert "accountant" not in believed(ops, "Who is the accountant?")
    checks = fleet.checks("--deep")
    assert {checks[name]["status"] for name in ("collection", "index", "catalog", "dims", "canary")} == {
        "pass"
    }


def test_a_write_is_all_or_nothing_also_when_its_runner_is_killed(fleet):
    ops = fleet.agent("ops")
    ops.store("The kettle is red.")
    held = fleet.gateway.inject(faults.Hangs(), "reconcile", times=1)
    write = ops.say("The kettle is blue.")
    assert held.arrived.wait(120)  # by now the conversation is in the store
    fleet.gateway.inject(faults.NotJson(), "reconcile", times=1)
    fleet.kill_runner()
    held.release()

    assert fleet.ended(write).state == "stored"
    assert (
        sum("kettle is blue" in content for content in contents(fleet)) == 2
    )  # the fact, and its conversation
    assert "blue" in believed(ops, "The kettle is") and "The kettle is red." not in ops.facts()


@long
def test_a_digest_concludes_and_a_restore_brings_back_the_very_same_rows(fleet):
    ops = fleet.agent("ops")
    ops.store(" ".join(topic_facts("garden", 4)))
    (window,) = fleet.run("digest", "--json").json["windows"]
    assert window["outcome"] == "digested" and "garden routine" in recalled(ops, "garden routine")
    ops.store("The shed is green.")
    before = rows_in_store(fleet)

    fleet.run("restore", "atlas", "--yes")
    assert "green" in believed(ops, "The shed is") and differences(before, rows_in_store(fleet)) == []

    fleet.run("backup")
    ops.store("The shed is yellow.")
    fleet.run("restore", "atlas", "--no-replay", "--yes")
    ops.store("The gate is open.")  # a write waits until the store is level
    assert "green" in believed(ops, "The shed is") and "yellow" not in str(contents(fleet))


@long
def test_a_lost_disk_is_recovered_from_the_replica_and_lost_store_files_are_never_taken_for_an_empty_bank(
    fleet,
):
    ops = fleet.agent("ops")
    ops.store("The ferry is at nine.")
    before = rows_in_store(fleet)
    fleet.wait_for(is_level, "the replica")
    lose_disk(fleet)
    fleet.run("recover", "atlas", "--yes")
    assert "nine" in believed(ops, "The ferry is") and differences(before, rows_in_store(fleet)) == []

    shutil.rmtree(fleet.data_dir() / "data/vector_db")
    fleet.wait_for(lambda report: report.state == "blocked", "the loss to be seen")
    fleet.run("recover", "atlas", "--yes")
    assert "nine" in believed(ops, "The ferry is")


@long
def test_an_erased_text_is_in_no_file_and_a_server_is_named_as_out_of_reach(fleet):
    ops = fleet.agent("ops")
    ops.store(f"The safe password is {PASSWORD}. The safe is in the attic.")
    fleet.run("backup")
    said = erase(fleet, "--yes").text
    ops.store("The attic is dusty.")
    assert files_holding(MARK, fleet.folder) == [] and MARK not in str(rows_in_store(fleet)).lower()
    assert "attic" in believed(ops, "The safe is in")
    url = fleet.inventory["sidecar"]["store"].get("url")
    assert (f"server at {url}" in said) == bool(url)


@long
def test_an_agent_takes_a_new_name_and_the_bank_a_new_embedder(fleet):
    fleet.inventory["agents"]["scout"] = {"host": "atlas"}
    fleet.run("apply")
    fleet.agent("scout").store("The kayak is orange.")
    fleet.inventory["agents"]["ranger"] = fleet.inventory["agents"].pop("scout")
    fleet.run("apply", "--move", "scout=ranger")
    fleet.inventory["sidecar"]["embedder"]["dims"] = 128
    fleet.run("repair", "embeddings", "atlas", "--yes")

    ranger = fleet.agent("ranger")
    ranger.store("The paddle is long.")
    assert "orange" in believed(ranger, "The kayak is") and len(listed(fleet, "ranger")) == 2
    assert {len(row["embedding"]) for row in rows_in_store(fleet).values()} == {128}
