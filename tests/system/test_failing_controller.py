"""A controller that cannot work says so, once, and lets systemd's watchdog bite."""

import os
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.tools import unavailable
from tests.support.waiting import wait_until

FIRING, RESOLVED = "controller_failing on the fleet", "Resolved: controller_failing on the fleet"


@pytest.fixture
def fleet(make_fleet, recorder):
    fleet = make_fleet()
    fleet.inventory["notify"] = [recorder.url.replace("http:", "json:")]
    fleet.policies = {"alerts": {"interval": "200ms"}}
    return fleet


def titles(recorder):
    return [post["title"] for post in recorder.posts]


@pytest.fixture
def systemd(fleet):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0fleetmem-test-failing-{os.getpid()}")
        listener.settimeout(120)
        fleet.env = fleet.env | {
            "NOTIFY_SOCKET": f"@fleetmem-test-failing-{os.getpid()}",
            "WATCHDOG_USEC": "300000",
        }
        yield listener


def starves(systemd):
    wait_until(lambda: b"the last pass failed" in systemd.recv(999), "a failed pass")
    return not any(b"WATCHDOG" in systemd.recv(999) for _ in range(10))


@pytest.mark.parametrize("kind", ["alerts", "outbox"])
def test_state_that_is_damaged_under_it_makes_one_message_and_starves_the_watchdog(
    fleet, recorder, systemd, kind
):
    process = fleet.start("run", "--no-page")
    try:
        wait_until(lambda: b"WATCHDOG=1\nSTATUS=watching 1" in systemd.recv(999), "a good pass")
        with closing(sqlite3.connect(fleet.state / "controller.db", timeout=60, isolation_level=None)) as db:
            db.execute("REPLACE INTO records VALUES (?, '', 'junk')", [kind])
            assert starves(systemd) and titles(recorder) == [FIRING]
            assert "controller.db" in recorder.posts[0]["message"]
            db.execute("DELETE FROM records WHERE body = 'junk'")
        wait_until(lambda: b"WATCHDOG" in systemd.recv(999), "a good pass")
        assert titles(recorder) == [FIRING, RESOLVED]
    finally:
        process.terminate()
        fleet.finish(process)


def test_state_that_is_damaged_at_start_makes_one_message_however_often_it_is_started(fleet, recorder):
    fleet.state.mkdir(exist_ok=True)
    (fleet.state / "controller.db").write_bytes(b"junk" * 2000)
    for arguments in (["--no-page"], ["--once"]):
        assert "damaged" in fleet.run("run", *arguments, expect=1).err
    assert titles(recorder) == [FIRING]
    (fleet.state / "controller.db").unlink()
    fleet.run("run", "--once")
    assert titles(recorder) == [FIRING, RESOLVED]


def test_a_full_disk_is_told_too(fleet, recorder):
    fleet.state.mkdir(exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", fleet.state]).returncode:
        unavailable("mounting a tmpfs needs root")
    try:
        fleet.run("run", "--once")
        with pytest.raises(OSError, match="No space"):
            (fleet.state / "ballast").write_bytes(bytes(2**20))
        fleet.run("run", "--once", expect=1)
        assert titles(recorder) == [FIRING] and "disk is full" in recorder.posts[0]["message"]
        (fleet.state / "ballast").unlink()
        fleet.run("run", "--once")
        assert titles(recorder) == [FIRING, RESOLVED]
    finally:
        subprocess.run(["umount", fleet.state], check=True)
