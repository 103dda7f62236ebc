"""What the gate takes, what it refuses, and what it does when its journal fails."""

import json
import os
import subprocess
import sys

import psutil
import pytest

from fleetmem.node.keyring import runtime_file
from tests.support import faults
from tests.support.fleet import is_running, request, running_fleet
from tests.support.tools import unavailable
from tests.support.waiting import wait_until

WRITE = {"text": "The kettle colour is red.", "user_id": "sam-ops", "agent_id": "ops"}


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("gate")) as running:
        yield running


def journaled(fleet):
    return len(fleet.run("writes", "list", "--all", "--json").json["writes"])


def test_bad_requests_are_refused_at_once_and_never_journaled(fleet):
    before = journaled(fleet)
    for status, body, headers in [
        (400, b'{"text": "cut', {}),
        (400, b"[]", {}),
        (400, b'{"text":' + b"[" * 100_000, {}),
        (400, {"text": "no user"}, {}),
        (400, WRITE | {"memory_at": "last Tuesday"}, {}),
        (413, WRITE | {"text": "x" * 8 * 2**20}, {}),
        (403, WRITE, {"Origin": "https://pages.example"}),
        (403, WRITE, {"Host": "rebound.example"}),
        (403, WRITE | {"user_id": "fleetmem-canary"}, {}),
    ]:
        reply = request(fleet.port(), "POST", "/api/v1/add", body, headers)
        assert (reply.status, reply.json["success"]) == (status, False), reply
    assert journaled(fleet) == before


def test_only_loopback_is_served_no_page_is_invited_and_the_meter_wants_its_token(fleet):
    listening = [
        c.laddr for c in psutil.Process(fleet.report().node_pid).net_connections() if c.status == "LISTEN"
    ]
    assert {address.ip for address in listening} == {"127.0.0.1"}
    for method, path, body in (
        ("GET", "/info", None),
        ("OPTIONS", "/api/v1/add", None),
        ("POST", "/api/v1/list", WRITE),
    ):
        assert not [
            name for name in request(fleet.port(), method, path, body).headers if "Access-Control" in name
        ]
    (meter,) = {address.port for address in listening} - {fleet.port()}
    calls = len(fleet.gateway.calls)
    assert request(meter, "POST", "/v1/embeddings", {"model": "m", "input": "x"}).status == 401
    assert len(fleet.gateway.calls) == calls


def test_a_repeated_idempotency_key_is_the_same_write_and_a_wait_that_runs_out_is_queued(fleet):
    ops, held = fleet.agent("ops"), fleet.gateway.inject(faults.Hangs(), "extract")
    first, again = (
        ops.say("The shed roof is tin.", {"Idempotency-Key": "k", "Prefer": "wait=0.1"}) for _ in "12"
    )
    assert (
        first
        == again
        == {"success": True, "queued": True, "request_id": first["request_id"], "memory_id": ""}
    )
    assert fleet.agent("main").say("The shed roof is tin.", {"Idempotency-Key": "k"}) != first
    held.release()
    fleet.drain()


def test_a_runner_ends_with_its_node_and_the_write_in_flight_is_stored_once(fleet):
    main = fleet.agent("main")
    main.store("The boiler supplier is Northwind.")
    held = fleet.gateway.inject(faults.Hangs(), "reconcile")
    acknowledged = main.say("The boiler supplier is Contoso. Remind me to pay.")
    assert held.arrived.wait(120)
    report = fleet.report()
    runner = psutil.Process(report.runner_pid)

    os.kill(report.node_pid, 9)

    wait_until(lambda: not is_running(runner), "the runner to end")
    assert fleet.checks(expect=1)["sidecar"]["actual"] == "down"
    assert [alert["name"] for alert in fleet.run("run", "--once", "--json").json["alerts"]] == [
        "sidecar_down"
    ]
    fleet.gateway.heal()
    fleet.run("apply")
    assert fleet.ended(acknowledged).attempts == 1
    assert [m["content"] for m in main.memories()].count("Remind me to pay.") == 1


def test_a_damaged_journal_is_set_aside_and_a_node_without_secrets_still_journals(make_fleet):
    fleet = make_fleet()
    fleet.run("apply")
    fleet.run("down")
    assert not runtime_file(fleet.root()).exists()
    (fleet.root() / "journal.db").write_bytes(b"rubbish" * 5000)
    node = subprocess.Popen([sys.executable, "-m", "fleetmem.node", fleet.root()])
    (fleet.root() / "downed").unlink()
    fleet.wait_for(lambda report: report.state == "waiting_for_secrets", "the node")

    acknowledged = fleet.agent("ops").say("The attic size is large.")
    assert request(fleet.port(), "GET", "/health").status == 200
    fleet.run("run", "--once")

    assert fleet.ended(acknowledged).state == "stored" and node.poll() is None
    journal = fleet.checks(expect=1)["journal"]
    assert journal["status"] == "fail" and "journal.db.damaged" in journal["evidence"]


def test_with_a_full_disk_a_write_is_refused_and_never_acknowledged(make_fleet, tmp_path):
    fleet, disk = make_fleet(), tmp_path / "small"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=32m", "small", disk], capture_output=True
    ).returncode:
        unavailable("a small disk to fill needs root, to mount a tmpfs")
    try:
        fleet.inventory["hosts"]["atlas"] |= {"root": str(disk / "root"), "data_dir": str(tmp_path / "bank")}
        fleet.run("apply")
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(32 * 2**20))

        refused = request(fleet.port(), "POST", "/api/v1/add", json.dumps(WRITE).encode())

        assert (refused.status, refused.json["success"]) == (507, False)
        assert fleet.checks(expect=1)["journal"]["actual"] == "refusing writes"
        (disk / "filler").unlink()
        assert fleet.checks()["journal"]["status"] == "pass"
        assert "free" in fleet.run("backup", "--json", expect=1).json["windows"][0]["reason"]
        fleet.agent("ops").store("The attic size is large.")
        assert fleet.agent("ops").facts() == ["The attic size is large."]
    finally:
        fleet.kill_node()
        subprocess.run(["umount", "--lazy", disk], check=True)
