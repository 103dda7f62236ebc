"""Whatever happens in a window, the sidecar comes back with its bank whole."""

import contextlib
import itertools
import os
import signal
import subprocess
import sys

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.errors import FleetmemError
from fleetmem.host.node.control import is_running
from fleetmem.protocol.requests import GetSnapshots, GetWindows, OpenWindow, Shutdown
from fleetmem.protocol.windows import new_window_id
from tests.support import faults
from tests.support.fleet import running_fleet
from tests.support.waiting import wait_until

# The real node, which kills itself once it has recorded the named step of a window.
DOOMED_NODE = """
import os, sys
from fleetmem.node import __main__ as node
from fleetmem.node.window.steps import Window
root, fatal, nth = sys.argv[1:]
record = Window.step
def step(window, step):
    record(window, step)
    if sum(taken.step == fatal for taken in window.record.steps) == int(nth):
        os.kill(os.getpid(), 9)
Window.step = step
node.main(root)
"""
HOLD_LOCK = "import fcntl, sys; f = open(sys.argv[1], 'r+'); fcntl.lockf(f, fcntl.LOCK_EX); print(flush=True); input()"
TOPICS = (f"hobby{number}" for number in itertools.count())


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("windows"), hosts={"atlas": ["ops"]}) as running:
        yield running


@pytest.fixture
def fleet(shared):
    """With a cluster of facts that has yet to be digested."""
    for fact in topic_facts(next(TOPICS), 4):
        shared.agent("ops").store(fact)
    yield shared
    shared.gateway.heal()


def bank(fleet):
    return fleet.agent("ops").facts(), sum(count.schemas for count in fleet.report().runner.graph.schemas)


def last_window(fleet, host="atlas"):
    return fleet.link(host).call(GetWindows()).windows[0]


def stop_node(fleet):
    """It keeps its secrets, for the node that the test starts."""
    fleet.link().call(Shutdown(restarting=True))
    wait_until(lambda: not is_running(str(fleet.root())), "the node to end")


@contextlib.contextmanager
def node_that_dies_at(fleet, step, nth):
    stop_node(fleet)
    with subprocess.Popen([sys.executable, "-c", DOOMED_NODE, fleet.root(), step, str(nth)]) as node:
        fleet.drain()
        yield
        assert node.wait(300) == -signal.SIGKILL


@pytest.mark.parametrize(
    ("step", "nth"),
    [
        pytest.param("drain", 1, marks=pytest.mark.long),
        pytest.param("prepare", 1, marks=pytest.mark.long),
        ("stop", 1),
        pytest.param("snapshot", 1, marks=pytest.mark.long),
        pytest.param("verify", 1, marks=pytest.mark.long),
        ("work", 1),
        ("start", 1),
        pytest.param("verify", 2, marks=pytest.mark.long),
    ],
)
def test_a_node_killed_at_any_step_of_a_digest_comes_back_whole(fleet, step, nth):
    facts, schemas = bank(fleet)
    with node_that_dies_at(fleet, step, nth):
        fleet.run("digest", expect=None)

    fleet.run("apply")

    window, finished = last_window(fleet), (step, nth) == ("verify", 2)
    assert window.ended and not window.ok and "stopped during the window" in window.reason
    assert bank(fleet)[0] == facts
    assert bank(fleet)[1] > schemas if finished else bank(fleet)[1] == schemas
    assert sorted(path.name for path in fleet.data_dir().glob("data*")) == ["data"]
    assert not list((fleet.root() / "snapshots").glob("*.partial"))


@pytest.mark.parametrize(
    "step",
    [pytest.param("work", marks=pytest.mark.long), "start", pytest.param("verify", marks=pytest.mark.long)],
)
def test_a_node_killed_in_a_restore_comes_back_with_the_bank_that_it_had(fleet, step):
    if not fleet.link().call(GetSnapshots()).snapshots:
        fleet.run("backup")
    fleet.agent("ops").store(f"The restore marker is {step}.")
    before = bank(fleet)
    with node_that_dies_at(fleet, step, 1):
        fleet.run("restore", "atlas", "--yes", expect=None)

    fleet.run("apply")

    assert bank(fleet) == before and fleet.report().journal.queued == 0


def test_a_digest_that_hangs_is_ended_at_its_timeout(fleet):
    before = bank(fleet)
    fleet.gateway.inject(faults.Hangs(), "sweep")  # by then, its schemas are in the graph
    fleet.policies["digest"] = {"timeout": "8s"}

    (window,) = fleet.run("digest", "--json", expect=1).json["windows"]

    fleet.policies["digest"] = {}
    assert window["outcome"] == "failed" and "timeout" in window["reason"]
    assert bank(fleet) == before
    assert fleet.checks(expect=1)["digest"]["status"] == "fail"


def test_a_digest_whose_runner_dies_fails_and_the_sidecar_is_back(fleet):
    before, held = bank(fleet), fleet.gateway.inject(faults.Hangs(), "digest")
    digest = fleet.start("digest")
    assert held.arrived.wait(240)
    with pytest.raises(FleetmemError, match="window is open"):
        fleet.link().call(OpenWindow(window_id=new_window_id(), kind="backup"))

    fleet.kill_runner()

    fleet.finish(digest, expect=1)
    assert fleet.report().state == "serving" and bank(fleet) == before


def test_a_digest_is_judged_by_the_graph_and_not_by_its_reply(fleet):
    fleet.gateway.inject(faults.WrongShape(), "digest")

    (window,) = fleet.run("digest", "--json", expect=1).json["windows"]

    assert [(agent["outcome"], agent["schemas"]) for agent in window["agents"]] == [("failed", 0)]


def test_a_stray_holder_of_kuzus_lock_is_named_and_left_alone(fleet):
    stop_node(fleet)
    command = [sys.executable, "-c", HOLD_LOCK, fleet.data_dir() / "data/kuzu_db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as stray:
        stray.stdout.readline()
        node = subprocess.Popen([sys.executable, "-m", "fleetmem.node", fleet.root()])
        fleet.wait_for(lambda report: report.state == "blocked", "the node to find the lock taken")

        (window,) = fleet.run("digest", "--json", expect=1).json["windows"]
        alerts = fleet.run("run", "--once", "--json").json["alerts"]

        assert window["outcome"] == "skipped" and f"pid {stray.pid} ({sys.executable}" in window["reason"]
        assert any(f"pid {stray.pid} ({sys.executable}" in str(alert) for alert in alerts)
        assert stray.poll() is None
        stray.kill()
    fleet.drain()
    assert node.poll() is None


@pytest.mark.long
def test_a_frozen_runner_is_restarted(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.run("apply")
    os.kill(frozen := fleet.report().runner_pid, signal.SIGSTOP)
    acknowledged = fleet.agent("ops").say("The kettle colour is red.")
    assert fleet.agent("ops").search("teapot")["degraded"]

    assert fleet.ended(acknowledged).attempts == 1

    assert fleet.report().runner_pid != frozen and fleet.report().searches.degraded == 1


def test_hosts_take_turns_between_two_processes_and_after_a_controllers_death(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"], "pi": ["main"]})
    fleet.run("apply")
    for fact in topic_facts("garden", 4):
        fleet.agent("ops").store(fact)
    held = fleet.gateway.inject(faults.Hangs(), "digest")
    first = fleet.start("digest", "--limit", "atlas")
    assert held.arrived.wait(240)
    first.kill()

    rivals = [fleet.start("digest", "--limit", host) for host in ("pi", "atlas")]
    for rival in rivals:
        assert "waiting for the window on" in rival.stderr.readline()
    held.release()
    for rival in rivals:
        fleet.finish(rival)

    windows = [w for host in ("atlas", "pi") for w in fleet.link(host).call(GetWindows()).windows]
    windows.sort(key=lambda window: window.started)
    assert [window.outcome for window in windows] == ["digested", "nothing_to_do", "nothing_to_do"]
    assert all(earlier.ended <= later.started for earlier, later in itertools.pairwise(windows))
