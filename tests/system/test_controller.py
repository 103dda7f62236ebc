"""`fleetmem run` over a real node, with real Vault, ntfy and Alertmanager."""

import os
import re
import signal
import socket
import timeit
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest

from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.demo.sentences import topic_facts
from fleetmem.host.node import records
from fleetmem.node.keyring import runtime_file
from tests.support.faults import OwnCap, Says, Thinks
from tests.support.fleet import KEY, KEY_MARK, LocalFleet
from tests.support.monitoring import fetch, promtool
from tests.support.waiting import free_port, wait_until

NEVER = "0 0 29 2 *"


@pytest.fixture
def applied(tmp_path_factory, vault):
    with (
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        LocalFleet(tmp_path_factory.mktemp("fleet"), gateway) as fleet,
    ):
        vault.put("fleet/gateway", api_key=KEY)
        fleet.env |= vault.env
        llm = {"api_key": "vault:secret/fleet/gateway#api_key", "price": {"input": 0.5, "output": 1}}
        fleet.inventory["sidecar"]["llm"] |= llm
        fleet.run("apply")
        yield fleet


@pytest.fixture
def fleet(applied, ntfy, request):
    """Each test has its own topic."""
    topic = re.sub(r"\W", "", request.node.name)[:60]
    applied.inventory["notify"] = [ntfy.url(topic)]
    applied.policies = {"alerts": {"interval": "1s"}, "digest": {"schedule": NEVER, "timezone": "UTC"}}
    applied.messages = lambda: ntfy.messages(topic)
    applied.titles = lambda: [message["title"] for message in applied.messages()]
    yield applied
    applied.gateway.heal()


@contextmanager
def controller(fleet):
    """Yields the status page's URL."""
    port, log = free_port(), fleet.folder / "controller.log"
    with log.open("w") as output:
        process = fleet.start("run", "--port", port, stdout=output, stderr=output)
    try:
        wait_until(lambda: "status page" in log.read_text() or process.poll() is not None, "the controller")
        yield f"http://127.0.0.1:{port}/"
    finally:
        process.terminate()
        code = process.wait(120)
        print(text := log.read_text())
    assert code == 0 and "Traceback" not in text and "the pass failed" not in text and KEY_MARK not in text


def told(fleet, title):
    return wait_until(lambda: [m for m in fleet.messages() if m["title"] == title], f'the message "{title}"')[
        -1
    ]


def firing(fleet):
    return {alert["name"]: alert for alert in fleet.run("alerts", "--json").json["alerts"]}


def passes(recorder, count):
    before = len(recorder.paths)
    wait_until(lambda: len(recorder.paths) >= before + count, "heartbeats")


def test_a_cap_hit_while_no_controller_ran_is_sent_by_one_pass_and_outlives_the_notifiers_outage(fleet, ntfy):
    fleet.gateway.inject(Thinks(20_000), stage="extract")
    fleet.agent("ops").store("The boiler is old.")
    ntfy.stop()
    try:
        assert "cannot send" in fleet.run("run", "--once", expect=1).err
    finally:
        ntfy.start()
    assert firing(fleet)["token_cap_hit"]["severity"] == "warning"
    for _ in range(2):
        fleet.run("run", "--once")
    (message,) = fleet.messages()
    assert message["title"] == "token_cap_hit on atlas"
    assert "fleetmem's own cap" in message["message"] and "boiler" not in message["message"]

    fleet.gateway.heal()
    fleet.gateway.inject(OwnCap(5), stage="extract")
    parked = fleet.ended(fleet.agent("ops").say("The roof is new."))
    fleet.run("run", "--once")
    worse = fleet.messages()[-1]
    assert (
        "the gateway's cap" in worse["message"]
        and "write_parked" in worse["title"]
        and worse["priority"] == 4
    )

    # Silenced, cleared, and seen by another process: its resolve still arrives.
    silence = fleet.run("silence", "add", "all", "--limit", "atlas", "--for", "1h", "--json").json["silence"]
    fleet.run("writes", "drop", parked.id, "--yes")
    fleet.policies["alerts"]["token_cap"] = {"quiet": "1ms"}
    fleet.run("run", "--once")
    assert fleet.titles()[2:] == ["Resolved: token_cap_hit, write_parked on atlas"]
    assert silence["id"] in fleet.run("silence", "list").out
    fleet.run("silence", "end", silence["id"])
    fleet.run("silence", "end", silence["id"], expect=2)


def test_fast_writes_and_a_lost_gateway_reach_ntfy_and_alertmanager_and_resolve(
    fleet, alertmanager, recorder
):
    fleet.policies["alerts"] |= {
        "fast_writes": {"baseline": 3, "recent": 3},
        "alertmanager": [alertmanager.url],
        "heartbeat": {"watch": recorder.url},
    }
    ops, sheds = fleet.agent("ops"), iter(topic_facts("shed", 40))

    def write(count, latency):
        fleet.gateway.latency["extract"] = latency
        return min(timeit.repeat(lambda: ops.store(next(sheds)), number=1, repeat=count))

    with controller(fleet):
        slow = max(1.5, 10 * write(3, 0))  # however loaded this machine is
        passes(recorder, 2)
        fleet.run("alerts", "rebaseline", "atlas")
        write(3, slow)
        write(3, 0)
        assert told(fleet, "writes_too_fast on atlas")["priority"] == 4
        wait_until(lambda: ("firing", "writes_too_fast", "atlas") in alertmanager.notified(), "Alertmanager")
        write(2, slow)
        assert told(fleet, "Resolved: writes_too_fast on atlas")["priority"] == 2
        wait_until(lambda: ("resolved", "writes_too_fast", "atlas") in alertmanager.notified(), "its resolve")

        fleet.gateway.stop()
        ops.say("The gate is green.")
        told(fleet, "gateway_down on atlas")
        fleet.gateway.start()
        told(fleet, "Resolved: gateway_down on atlas")
    assert len(fleet.messages()) == 4
    fleet.run("alerts", "test")
    assert fleet.titles()[-1] == "fleetmem: trial message"
    wait_until(lambda: ("firing", "trial", None) in alertmanager.notified(), "the trial")


def test_a_dead_node_is_started_again_unless_its_host_is_paused_stopped_or_being_applied(fleet):
    def is_back_after_a_pass():
        fleet.run("run", "--once", expect=None)
        return fleet.link().observe().report is not None

    fleet.agent("ops").store("The boiler is old.")
    fleet.kill_node()
    assert fleet.run("status", "--json", expect=1).json["hosts"][0]["state"] == "down"
    fleet.run("pause", "atlas")
    assert not is_back_after_a_pass()
    fleet.run("resume", "atlas")
    records.lease(str(fleet.root()), "another", "an apply", 600)
    assert not is_back_after_a_pass()
    records.lease(str(fleet.root()), "another", "an apply", 0)
    assert is_back_after_a_pass()
    assert "boiler" in fleet.agent("ops").recall("The boiler is old.")
    fleet.run("down")
    assert not is_back_after_a_pass()


def test_a_rebooted_host_gets_its_secrets_once_vault_is_unsealed_and_a_rotated_key_follows(
    fleet, vault, ntfy
):
    vault.put("fleet/notify", url=fleet.inventory["notify"][0])
    fleet.inventory["notify"] = ["vault:secret/fleet/notify#url"]
    with controller(fleet):
        fleet.kill_node()
        assert "has started it again" in told(fleet, "sidecar_down on atlas")["message"]
        told(fleet, "Resolved: sidecar_down on atlas")
        vault.seal()
        try:
            told(fleet, "vault_down on atlas")
            runtime_file(fleet.root()).unlink()
            fleet.kill_node()
            wait_until(lambda: "secrets_missing" in firing(fleet), "the node to miss its secrets")
        finally:
            vault.unseal()
        fleet.drain()
        wait_until(lambda: not firing(fleet), "every alert to resolve")

        fleet.gateway.keys = {KEY + "-2"}
        vault.put("fleet/gateway", api_key=KEY + "-2")
        fleet.agent("ops").store("The key is new.")
        wait_until(lambda: not firing(fleet), "quiet")
    assert not any("secrets_missing" in title or "host_down" in title for title in fleet.titles())
    assert KEY_MARK not in str(fleet.messages())
    assert KEY_MARK.encode() not in (fleet.state / "controller.db").read_bytes()


@pytest.mark.long
def test_a_healthy_fleet_gets_its_digest_on_schedule_and_only_heartbeats_are_sent(fleet, recorder):
    for fact in topic_facts("garden", 5):
        fleet.agent("ops").store(fact)
    heartbeat = {"watch": f"{recorder.url}/watch", "digest": f"{recorder.url}/digest"}
    fleet.policies["alerts"]["heartbeat"] = heartbeat
    with controller(fleet) as page:
        passes(recorder, 2)
        assert "already running" in fleet.run("run", "--once", expect=1).err
        # The first whole minute of the node's life: the controller catches it up, or waits for it.
        installed = datetime.fromtimestamp(fleet.report().installed_at, UTC)
        fleet.policies["digest"]["schedule"] = f"{installed + timedelta(seconds=62):%H:%M}"
        fleet.save()
        wait_until(lambda: "/digest" in recorder.paths, "the round's end", 300)
        start, end = recorder.paths.index("/digest/start"), recorder.paths.index("/digest")
        assert "/watch" in recorder.paths[start:end]  # the watching went on meanwhile
        passes(recorder, 3)
        promtool("check", "metrics", input=(metrics := fetch(page + "metrics")))
        assert 'fleetmem_host_state{host="atlas",state="serving"} 1.0' in metrics
        assert "All is well" in fetch(page)
    assert fleet.messages() == []

    (window,) = [w for w in fleet.run("history", "--json").json["windows"] if w["kind"] == "digest"]
    assert {agent["agent"]: agent["outcome"] for agent in window["agents"]} == {
        "ops": "digested",
        "main": "nothing_to_do",
    }
    assert window["snapshot"] and "work" in [step["step"] for step in window["steps"]]
    history = fleet.run("history").out
    assert "digest: digested" in history and "apply:" in history
    cost = fleet.run("cost", "--json", "--by", "agent,stage").json
    assert {("ops", "extract"), ("ops", "digest")} <= {(row["agent"], row["stage"]) for row in cost["rows"]}
    total = cost["total"]
    assert total["cost"] == pytest.approx(
        (0.5 * total["input_tokens"] + total["output_tokens"]) / 1e6, rel=0.05
    )
    assert "total" in fleet.run("cost").out


def test_the_deep_look_finds_a_model_that_drops_facts_shows_in_cost_and_can_be_turned_off(fleet):
    def look(period):
        fleet.policies["alerts"]["deep_look"] = period
        alerts = fleet.run("run", "--once", "--json").json["alerts"]
        rows = fleet.run("cost", "--json", "--by", "stage").json["rows"]
        spent = sum(row["input_tokens"] + row["output_tokens"] for row in rows if row["stage"] == "deep_look")
        return [(alert["name"], alert["summary"].partition(":")[0]) for alert in alerts], spent

    _, before = look("off")
    fleet.gateway.inject(Says('{"memory": []}'), stage="extract")
    assert look("off") == look("1d") == ([], before)
    assert ("drift", "extraction") in look("1ms")[0]
    fleet.gateway.heal()
    alerts, after = look("1ms")
    assert alerts == [] and after > before


def test_the_controller_tells_systemd_that_it_is_ready_and_alive(fleet):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0fleetmem-test-notify-{os.getpid()}")
        systemd.settimeout(120)
        fleet.policies["alerts"]["interval"] = "1h"
        environment = fleet.env
        fleet.env = environment | {
            "NOTIFY_SOCKET": f"@fleetmem-test-notify-{os.getpid()}",
            "WATCHDOG_USEC": "300000",
        }
        process = fleet.start("run", "--no-page")
        fleet.env = environment
        assert systemd.recv(999) == b"READY=1"
        for _ in range(3):  # far more often than it takes a pass
            wait_until(lambda: b"WATCHDOG=1\nSTATUS=watching 1 host" in systemd.recv(999), "a sign of life")
        process.send_signal(signal.SIGINT)
        fleet.finish(process)


def test_status_needs_no_controller_and_fits_a_narrow_terminal(fleet):
    fleet.add_host("spare", [], "2.0.6")
    fleet.inventory["sidecar"]["mode"] = "pro"
    fleet.run("pause", "atlas", "--for", "2h", "--reason", "a new disk, " * 9)
    screen = fleet.run("status").out
    print(screen)
    assert max(map(len, screen.splitlines())) < 80 and "\x1b" not in screen
    for words in ("a new disk", "1 edit pending", "not_applied", "ontroller"):
        assert words in screen
    fleet.run("resume", "atlas")
    atlas, report = fleet.run("status", "--json").json["hosts"][0], fleet.report()
    expected = {
        "state": "serving",
        "node_pid": report.node_pid,
        "runner_pid": report.runner_pid,
        "paused": None,
    }
    assert expected.items() <= atlas.items()

    watching = fleet.start("status", "--watch", "--every", "200ms")
    for _ in range(2):
        wait_until(lambda: watching.stdout.readline().startswith("HOST"), "a screen")
    watching.send_signal(signal.SIGINT)
    fleet.finish(watching)

    fleet.run("down", "--limit", "atlas")
    assert fleet.run("run", "--once", "--json").json["alerts"] == []
    assert [host["state"] for host in fleet.run("status", "--json").json["hosts"]] == [
        "stopped",
        "not_applied",
    ]
