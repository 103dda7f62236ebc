"""Slow work is told from frozen work, and whoever waits for it is told why."""

import os
import signal
import threading
import time
from datetime import UTC, datetime

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.node.supervisor.hangs import HUNG_AFTER
from tests.support import faults
from tests.support.waiting import wait_until


def test_the_model_is_told_the_users_day_and_apply_names_the_write_that_it_waits_for(make_fleet, gateway):
    fleet = make_fleet(hosts={"atlas": ["ops"]}, mode="pro")
    fleet.env["TZ"] = "NZST-12"
    fleet.run("apply")
    gateway.inject(slow := faults.Hangs(), "extract", when="kettle")
    evening = datetime(2027, 3, 1, 20, tzinfo=UTC).isoformat()
    write = fleet.agent("ops").say("The kettle colour is red.", memory_at=evening)
    wait_until(slow.arrived.is_set, "the extraction")
    fleet.inventory["sidecar"]["recall"] = {"intentions": 1}

    applying = fleet.start("apply")
    (watchdog := threading.Timer(120, slow.release)).start()
    said = next((line for line in applying.stderr if "waiting for the models" in line), "")
    slow.release()
    watchdog.cancel()

    fleet.finish(applying)
    assert f"write {write['request_id']} of ops" in said
    (prompt,) = (call.prompt for call in gateway.calls_to("extract") if "kettle colour" in call.prompt)
    assert "2027-03-02" in prompt and "2027-03-01" not in prompt


@pytest.mark.long
def test_a_digest_may_wait_long_for_its_model_but_a_frozen_one_is_ended(make_fleet, gateway):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.run("apply")
    ops = fleet.agent("ops")
    for fact in topic_facts("garden", 4):
        ops.store(fact)
    gateway.inject(slow := faults.Hangs(), "digest")
    digest = fleet.start("digest", "--json")
    wait_until(slow.arrived.is_set, "the digest's call", 180)
    runner, until = fleet.report().runner_pid, time.monotonic() + HUNG_AFTER + 15

    assert fleet.wait_for(lambda r: r.runner_pid != runner or time.monotonic() > until, "a while").window
    assert fleet.report().runner_pid == runner
    os.kill(runner, signal.SIGSTOP)
    fleet.wait_for(lambda report: report.state == "serving", "another runner")

    assert "hung" in fleet.finish(digest, expect=1).json["windows"][0]["reason"]
    assert "garden" in ops.recall("garden")
