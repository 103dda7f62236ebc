"""Another Hy-Memory version opens a bank, or fleetmem takes one over: always after a snapshot."""

import re

import pytest
import yaml

from fleetmem.demo.gateway import topic_facts
from fleetmem.protocol.requests import GetSnapshots, GetWindows
from tests.support.fleet import running_fleet
from tests.support.tools import hy_python

GARDEN = topic_facts("garden", 6)


@pytest.fixture
def fleet(tmp_path_factory):
    """A digested 1.2.21 bank, with the inventory already edited for 2.0.6."""
    with running_fleet(
        tmp_path_factory.mktemp("upgrade"), version="1.2.21", hosts={"atlas": ["ops"]}
    ) as fleet:
        fleet.agent("ops").store(" ".join(GARDEN))
        fleet.run("digest")
        fleet.schemas = schemas(fleet)
        assert fleet.schemas
        fleet.inventory["sidecar"]["version"] = "2.0.6"
        fleet.inventory["hosts"]["atlas"]["python"] = str(hy_python("2.0.6"))
        yield fleet


def schemas(fleet):
    """Those that a search returns, without the frame that 2.0.6 puts around a hit."""
    ops = fleet.agent("ops")
    ops.recall("garden")
    groups = ops.search(GARDEN[0])["memories"].values()
    found = [hit["content"] for group in groups for hit in group if hit["layer"].endswith("schema")]
    return {text.removeprefix("Memory: ").partition("\nWhen: ")[0] for text in found}


def last_window(fleet):
    return fleet.link().call(GetWindows()).windows[0]


def test_an_upgrade_that_fails_goes_back_to_its_snapshot(fleet):
    fleet.inventory["sidecar"]["env"] = {"MEMORY_THREAD_POOL_SIZE": "many"}
    try:
        failed = fleet.run("apply", expect=1)
    finally:
        del fleet.inventory["sidecar"]["env"]
    assert "the upgrade failed" in failed.err and "is back as it was" in failed.err
    assert "roll_back" in [taken.step for taken in last_window(fleet).steps]
    assert fleet.report().runner.version == "1.2.21"
    assert (fleet.agent("ops").facts(), schemas(fleet)) == (sorted(GARDEN), fleet.schemas)


def test_a_digested_bank_keeps_its_facts_and_schemas_from_1_2_21_to_2_0_6(fleet):
    assert "upgraded from Hy-Memory 1.2.21 to 2.0.6" in fleet.run("plan", expect=1).out
    node = fleet.report().node_pid
    fleet.run("apply")
    report, window = fleet.report(), last_window(fleet)
    assert (report.runner.version, report.node_pid) == ("2.0.6", node)
    assert (window.kind, window.ok) == ("upgrade", True)
    newest = fleet.link().call(GetSnapshots()).snapshots[0]
    assert (newest.id, newest.version) == (window.snapshot, "1.2.21")
    assert (fleet.agent("ops").facts(), schemas(fleet)) == (sorted(GARDEN), fleet.schemas)
    fleet.agent("ops").store("The garden colour is mauve.")
    assert [fact for fact in fleet.agent("ops").facts() if "colour" in fact] == [
        "The garden colour is mauve."
    ]
    fleet.agent("ops").store(" ".join(topic_facts("kitchen", 6)))
    assert fleet.run("digest", "--json").json["windows"][0]["outcome"] == "digested"
    fleet.run("verify")


def test_a_stock_bank_is_adopted_taken_over_where_it_lies_and_given_back(make_fleet, stock):
    sidecar = stock("2.0.6")
    sidecar.add("My city is Lisbon.", "sam-ops", "ops")
    fleet = make_fleet()
    # What `adopt` printed, with the key filled in, and fleetmem's own files in the test's folder.
    printed = fleet.run("adopt", "--port", sidecar.port).out
    adopted = yaml.safe_load(re.sub(r"api_key: .*", "api_key: env:GATEWAY_KEY", printed))
    (host,), (agent,) = adopted["hosts"].values(), adopted["agents"].values()
    fleet.inventory = adopted | {
        "hosts": {"atlas": host | {"supervisor": "process", "root": str(fleet.root())}},
        "agents": {"ops": agent | {"host": "atlas"}},
    }

    refused = fleet.run("apply", expect=1).err
    assert f"are held by pid {sidecar.pid}" in refused and f"kill {sidecar.pid}" in refused
    assert sidecar.process.poll() is None and not fleet.root().exists()

    sidecar.stop()
    assert "taken over where it lies" in fleet.run("apply").err
    assert last_window(fleet).snapshot
    assert "Lisbon" in fleet.agent("ops").recall("city")
    fleet.agent("ops").say("My instrument is the cello.")
    fleet.run("down")
    assert sidecar.start().facts("sam-ops", "ops") == ["My city is Lisbon.", "My instrument is the cello."]
