"""A store's server that is away, empty or somebody else's costs no memory, and is named."""

import shutil

import pytest

from tests.support.owner import believed, files_holding
from tests.support.stores import rows_in_store, server_for, use_store
from tests.support.waiting import wait_until


@pytest.fixture
def server(tmp_path):
    with server_for("chroma-server", tmp_path / "server") as running:
        yield running


def on_server(make_fleet, server, collection="shared", **store):
    fleet = make_fleet(mode="pro", hosts={"atlas": ["ops"]})
    use_store(fleet, "chroma-server", server)
    fleet.inventory["hosts"]["atlas"]["sidecar"]["collection"] = collection
    fleet.inventory["sidecar"]["store"] |= store
    return fleet


@pytest.mark.parametrize("trouble", ["kill", pytest.param("freeze", marks=pytest.mark.long)])
def test_in_an_outage_writes_wait_recall_goes_by_words_and_an_emptied_server_is_filled_again(
    make_fleet, server, trouble
):
    fleet = on_server(make_fleet, server)
    fleet.run("apply")
    ops = fleet.agent("ops")
    ops.store("The kettle is red.")

    getattr(server, trouble)()
    write = ops.say("The toaster is blue.")
    found = ops.search("kettle")
    assert found["degraded"] and "The kettle is red." in str(found["memories"])
    wait_until(lambda: server.url in (fleet.write(write).reason or ""), "the write to wait")
    fleet.run("run", "--once", expect=None)
    (alert,) = fleet.run("alerts", "--json", expect=None).json["alerts"]
    assert alert["name"] == "store_down" and server.url in alert["summary"]

    server.kill()
    shutil.rmtree(server.folder)
    server.start()
    assert (fleet.ended(write).state, fleet.write(write).attempts) == ("stored", 1)
    assert "red" in believed(ops, "The kettle is") and len(rows_in_store(fleet)) == 4
    assert fleet.checks()["store"]["status"] == "pass"


@pytest.mark.long
def test_a_host_of_another_fleet_is_refused_on_a_collection_that_is_in_use(make_fleet, server):
    first, early, late = (on_server(make_fleet, server) for _ in range(3))
    first.run("apply")
    early.run("apply")
    first.agent("ops").store("The kettle is red.")

    assert "did not put there" in late.run("apply", expect=1).text
    early.wait_for(lambda report: report.runner.store.problem, "the other host's rows to be seen")
    write = early.agent("ops").say("The kettle is blue.")
    wait_until(lambda: "did not put there" in (early.write(write).reason or ""), "the write to wait")
    assert first.checks()["store"]["status"] == "pass" and len(rows_in_store(first)) == 2


@pytest.mark.long
def test_a_backup_needs_no_server_and_a_new_key_reaches_the_runner_and_no_file(make_fleet, server):
    fleet = on_server(make_fleet, server, api_key="env:STORE_KEY")
    fleet.env["STORE_KEY"] = "store-key-first"
    fleet.run("apply")
    fleet.agent("ops").store("The kettle is red.")
    before, fleet.env["STORE_KEY"] = fleet.report().runner_pid, "store-key-second"
    fleet.run("run", "--once", expect=None)
    fleet.wait_for(lambda report: report.runner_pid not in (None, before), "a runner with the new key")

    server.kill()
    assert fleet.run("backup", "--json").json["windows"][0]["snapshot"]
    assert files_holding("store-key-", fleet.folder) == [] and "store-key-" not in str(fleet.outputs)
