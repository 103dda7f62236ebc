"""When the runner or the embedder cannot answer, agents still recall, from the catalog."""

import contextlib
import subprocess
import sys
import threading

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.host.layout import Layout
from fleetmem.node.keyring import runtime_file
from tests.support.fleet import request, running_fleet
from tests.support.tools import NEWEST_IN_CI
from tests.support.waiting import wait_until


@pytest.fixture(scope="module", params=NEWEST_IN_CI)
def fleet(request, tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("words"), version=request.param) as running:
        yield running
        assert "cannot follow" not in Layout(running.root()).log.read_text()


@contextlib.contextmanager
def outage(fleet):
    fleet.gateway.stop()
    try:
        yield
    finally:
        fleet.gateway.start()
        fleet.wait_for(lambda report: not report.meter.outage and not report.journal.queued, "its end")


def by_words(agent, query, channel="normal"):
    reply = agent.search(query)
    assert reply["degraded"] and "catalog" not in reply["degraded_reason"]
    return [hit["content"] for hit in reply["memories"][channel]]


def test_in_an_outage_a_search_finds_what_is_current_in_its_own_namespace(fleet):
    ops, main = fleet.agent("ops"), fleet.agent("main")
    for fact in (
        "The kettle colour is red.",
        "The kettle colour is blue.",
        "The ladder location is the loft.",
    ):
        ops.store(fact)
    main.store("The kettle brand is Orla.")
    (ladder,) = [
        memory["memory_id"]
        for memory in ops.memories()
        if "loft" in memory["content"] and memory["layer"] == "l2_fact"
    ]

    with outage(fleet):
        assert by_words(ops, "Which kettles?") == ["The kettle colour is blue."]
        assert by_words(main, "Which kettles, again?") == ["The kettle brand is Orla."]
        assert by_words(ops, "ladders") == ["The ladder location is the loft."]
        ops.say("The gate code is 4711.")  # the delete has to wait behind it
        assert request(fleet.port(), "DELETE", f"/api/v1/memories/{ladder}").json["queued"]
        assert by_words(ops, "any ladders") == []
    assert b"loft" not in Layout(fleet.root()).catalog.read_bytes()


def test_the_catalog_follows_a_digest_a_restore_and_a_delete_all(fleet):
    main = fleet.agent("main")
    for fact in topic_facts("fencing", 4):
        main.store(fact)
    before = fleet.report().catalog.memories
    fleet.run("digest")
    fleet.wait_for(lambda report: report.catalog.memories > before, "the schema in the catalog")
    fleet.run("backup")
    main.store("The zeppelin hangar is full.")
    with outage(fleet):
        assert by_words(main, "zeppelins") == ["The zeppelin hangar is full."]
        assert by_words(main, "about fencing", "schema")

    before = fleet.report().catalog.memories
    fleet.run("restore", "atlas", "--no-replay", "--yes")
    fleet.wait_for(lambda report: report.catalog.memories == before - 1, "the catalog of the restored bank")

    assert main.post("delete_all", {"user_id": main.user_id}, {"Prefer": "wait=60"}).json["success"]
    assert b"fenc" not in Layout(fleet.root()).catalog.read_bytes()
    main.store("The fencing club is closed.")
    with outage(fleet):
        assert by_words(main, "fencing or zeppelins") == ["The fencing club is closed."]


@contextlib.contextmanager
def searching(agent):
    """Once a second, in words that no cache of embeddings has seen. Yields the replies."""
    replies, done = [], threading.Event()

    def search():
        while not done.wait(1):
            # While the node is down, there is no gate to ask.
            with contextlib.suppress(ConnectionError):
                replies.append(agent.search(f"The boiler pressure is low. {len(replies)}"))

    thread = threading.Thread(target=search)
    thread.start()
    try:
        yield replies
    finally:
        done.set()
        thread.join()


def test_no_search_is_empty_through_a_digest_a_killed_runner_an_outage_and_a_start_without_keys(fleet):
    ops = fleet.agent("ops")
    ops.store("The boiler pressure is low.")

    def next_reply(*, degraded):
        seen = len(replies)
        wait_until(
            lambda: any(("degraded" in reply) == degraded for reply in replies[seen + 1 :]), "a search"
        )

    with searching(ops) as replies:
        fleet.run("digest")
        fleet.kill_runner()
        next_reply(degraded=False)
        with outage(fleet):
            next_reply(degraded=True)
        fleet.kill_node()
        runtime_file(fleet.root()).unlink()
        node = subprocess.Popen([sys.executable, "-m", "fleetmem.node", fleet.root()])
        fleet.wait_for(lambda report: report.state == "waiting_for_secrets", "a node without keys")
        next_reply(degraded=True)
        checks = fleet.checks(expect=1)
        assert (checks["secrets"]["status"], checks["catalog"]["status"]) == ("fail", "pass")
        fleet.run("apply")
        next_reply(degraded=False)

    assert node.poll() is None
    assert [reply for reply in replies if "boiler pressure is low" not in str(reply["memories"])] == []


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_in_lite_mode_it_finds_the_conversation(make_fleet, version):
    fleet = make_fleet(mode="lite", version=version)
    fleet.run("apply")
    fleet.agent("ops").store("The kettle colour is red.")
    with outage(fleet):
        (found,) = by_words(fleet.agent("ops"), "kettles")
    assert "The kettle colour is red." in found
