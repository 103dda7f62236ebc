"""The seven ways in which a hand-run sidecar fails. The first four are shown on the stock server too."""

import threading

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.protocol.requests import GetWindows
from tests.support import faults
from tests.support.fleet import Agent, running_fleet
from tests.support.stock import StockSidecar
from tests.support.tools import NEWEST_IN_CI
from tests.support.waiting import wait_until

FACT, CONTRADICTION = "The boiler supplier is Northwind.", "The boiler supplier is Contoso."


@pytest.fixture(scope="module", params=NEWEST_IN_CI)
def version(request):
    return request.param


@pytest.fixture(scope="module")
def fleet(version, tmp_path_factory):
    hosts = {"atlas": ["ops", "main", "scout", "clerk"]}
    with running_fleet(tmp_path_factory.mktemp("seven"), version=version, hosts=hosts) as running:
        running.gateway.keys = None
        yield running


@pytest.fixture(scope="module")
def by_hand(version, fleet, tmp_path_factory):
    """A stock sidecar whose owner set the plugin's variable for the mode."""
    env = {"MEMORY_MODE": None, "HY_MEMORY_MODE": "ultra"}
    with StockSidecar(version, tmp_path_factory.mktemp("by-hand"), fleet.gateway.url, env) as sidecar:
        yield sidecar


@pytest.fixture(autouse=True)
def healed(fleet):
    yield
    fleet.gateway.heal()


def test_1_the_mode_is_read_from_the_running_process(fleet, by_hand):
    assert by_hand.add(FACT, user_id="one")["success"]
    assert "graph" not in by_hand.list("one")  # it runs in pro, and says nothing

    assert "graph" in fleet.agent("ops").post("list", {"user_id": "sam-ops"}).json
    assert fleet.checks(expect=0)["mode"]["actual"] == "ultra"
    fleet.inventory["sidecar"]["mode"] = "pro"
    mode = fleet.checks(expect=1)["mode"]
    fleet.inventory["sidecar"]["mode"] = "ultra"
    assert (mode["status"], mode["expected"], mode["actual"]) == ("fail", "pro", "ultra")


def test_2_a_write_without_an_agent_id_goes_where_its_agent_looks(fleet, by_hand):
    assert by_hand.add(FACT, user_id="two", agent_id=None)["success"]
    assert (by_hand.facts("two", "hermes"), by_hand.facts("two", "default_agent")) == ([], [FACT])

    Agent(fleet.port(), "sam-main", None).store(FACT)
    assert fleet.agent("main").facts() == [FACT]
    assert Agent(fleet.port(), "sam-main", "default_agent").facts() == []


def test_3_with_a_secret_missing_no_sidecar_starts_on_defaults(version, stock, make_fleet, gateway):
    lost = dict.fromkeys(("MEMORY_LLM_MODEL", "MEMORY_EMBEDDER_MODEL", "MEMORY_EMBEDDING_DIMS"))
    by_hand = stock(version, lost)
    assert by_hand.add(FACT)["success"]
    assert {call.model for call in gateway.calls} == {"gpt-4.1-nano", "text-embedding-3-small"}
    by_hand.stop()

    fleet = make_fleet(version=version, hosts={"keyless": ["main"], "atlas": ["ops"]})
    fleet.inventory["hosts"]["keyless"]["sidecar"] = {"llm": {"api_key": "env:NOT_SET"}}
    assert "keyless: cannot read env:NOT_SET" in fleet.run("apply", expect=1).err
    assert not fleet.root("keyless").exists()
    assert fleet.report("atlas").state == "serving"


def test_4_a_reconciler_that_thinks_past_its_cap_loses_nothing(fleet, by_hand):
    scout = fleet.agent("scout")
    by_hand.add(FACT, user_id="four")
    scout.store(FACT)
    fleet.gateway.inject(faults.Thinks(3000), "reconcile")

    reply = by_hand.add(CONTRADICTION, user_id="four")
    assert (reply["success"], reply["error_code"], by_hand.facts("four")) == (True, None, [FACT])

    scout.store(CONTRADICTION)
    assert scout.facts() == [CONTRADICTION]


def test_5_during_a_digest_writes_wait_and_recall_goes_on(fleet):
    ops = fleet.agent("ops")
    for fact in topic_facts("garden", 4):
        ops.store(fact)
    held = fleet.gateway.inject(faults.Hangs(), "digest")
    over, replies = threading.Event(), []

    def keep_searching():
        while not over.wait(0.1):
            replies.append(ops.search("garden budget"))

    searcher = threading.Thread(target=keep_searching)
    searcher.start()
    try:
        digest = fleet.start("digest")
        assert held.arrived.wait(240)
        acknowledged = ops.say(FACT)
        assert "modest" in ops.recall("garden budget")
        assert fleet.write(acknowledged).state == "queued"
        fleet.inventory["sidecar"]["recall"] = {"intentions": 2}
        assert "window is open" in fleet.run("apply", expect=1).err
        del fleet.inventory["sidecar"]["recall"]
        held.release()
        fleet.finish(digest)
    finally:
        over.set()
        searcher.join()

    assert fleet.ended(acknowledged).state == "stored"
    # How long a search waits is the benchmark's business; none may come back wrong without saying so.
    assert replies and all(reply.get("degraded") or "modest" in str(reply["memories"]) for reply in replies)
    assert fleet.report().searches.degraded == sum("degraded" in reply for reply in replies)


def test_6_the_controller_starts_the_digest_on_schedule_and_says_nothing(fleet, ntfy):
    for fact in topic_facts("archive", 4):
        fleet.agent("clerk").store(fact)
    link = fleet.link()
    earlier = {window.id for window in link.call(GetWindows()).windows}
    fleet.policies |= {"digest": {"schedule": "* * * * *"}, "alerts": {"interval": "1s"}}
    fleet.inventory["notify"] = [ntfy.url("schedule")]

    controller = fleet.start("run", "--no-page")
    try:
        windows = wait_until(
            lambda: [w for w in link.call(GetWindows()).windows if w.id not in earlier and w.ended], "it", 300
        )
    finally:
        controller.terminate()
        fleet.finish(controller)

    assert [(agent.agent, agent.schemas) for agent in windows[-1].agents if agent.schemas] == [("clerk", 1)]
    assert ntfy.messages("schedule") == []


def test_7_a_width_that_the_gateway_or_the_graph_does_not_have_starts_no_runner(
    version, stock, make_fleet, gateway
):
    by_hand = stock(version, {"MEMORY_EMBEDDING_DIMS": "384"})  # its first boot fixes the graph's width
    by_hand.stop()
    fleet = make_fleet(version=version, hosts={"atlas": ["ops"]})
    fleet.inventory["hosts"]["atlas"]["data_dir"] = str(by_hand.data_dir)

    gateway.inject(faults.WrongWidth(1024))
    assert "1024" in fleet.run("apply", expect=1).err
    assert fleet.link().observe().applied is None
    gateway.heal()

    assert "384" in fleet.run("apply", expect=1).text
    dims = fleet.checks(expect=1)["dims"]
    assert (dims["status"], dims["actual"]) == (
        "fail",
        "384 (graph)",
    ) and "fleetmem repair graph atlas" in dims["fix"]
    assert fleet.report().runner_pid is None
    assert fleet.write(fleet.agent("ops").say(FACT)).state == "queued"
    fleet.run("digest", expect=1)
    assert gateway.calls_to("digest") == []
