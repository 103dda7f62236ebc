"""A change goes to one host at a time, and only as far as it is seen to work."""

import contextlib
import json

import pytest

from fleetmem.protocol.requests import DropWrite
from tests.support.faults import Hangs
from tests.support.fleet import running_fleet
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    hosts = {"atlas": ["ops"], "borea": ["main"]}
    with running_fleet(tmp_path_factory.mktemp("rollout"), hosts=hosts, mode="pro") as fleet:
        yield fleet


@contextlib.contextmanager
def edited(section, **keys):
    before = dict(section)
    section.update(keys)
    try:
        yield
    finally:
        section.clear()
        section.update(before)


def test_a_second_apply_is_refused_also_from_another_state_folder(fleet):
    fleet.inventory["agents"]["scout"] = {"host": "atlas"}
    hang = fleet.gateway.inject(Hangs(), times=1)
    first = fleet.start("apply")
    try:
        wait_until(hang.arrived.is_set, "the first apply to try the models")
        assert "another apply is running" in fleet.run("apply", expect=1).err
        with edited(vars(fleet), state=fleet.folder / "other-state"):
            assert "atlas: another apply, by " in fleet.run("apply", expect=1).err
    finally:
        fleet.gateway.heal()
    fleet.finish(first)


def test_a_host_whose_secret_is_missing_is_left_and_the_others_go_on(fleet):
    atlas = fleet.report().spec
    fleet.inventory["agents"]["clerk"] = {"host": "borea"}
    with edited(fleet.inventory["hosts"]["atlas"], sidecar={"llm": {"api_key": "env:NOT_SET"}}):
        assert "env:NOT_SET" in fleet.run("apply", expect=1).err
    assert fleet.report().spec == atlas
    assert fleet.report("borea").spec.agent_in("sam-clerk", "clerk")


def test_a_model_that_does_not_answer_stops_the_rollout_before_any_change(fleet):
    before = [fleet.report(host).runner_pid for host in ("atlas", "borea")]
    with edited(fleet.inventory["sidecar"]["llm"], api_key="env:WRONG"), edited(fleet.env, WRONG="sk-wrong"):
        failed = fleet.run("apply", expect=1).err
    assert "Nothing was changed" in failed and "borea: left as it was" in failed
    assert [fleet.report(host).runner_pid for host in ("atlas", "borea")] == before


def test_a_write_that_was_parked_before_is_reported_and_rolls_nothing_back(fleet):
    write = fleet.agent("ops").say("My hobby is bees.", agent_id="nobody")
    assert fleet.ended(write).state == "parked"
    fleet.inventory["agents"]["porter"] = {"host": "atlas"}
    assert "atlas: warning: `journal` fails" in fleet.run("apply").err
    assert fleet.report().spec.agent_in("sam-porter", "porter")
    fleet.link().call(DropWrite(id=write["request_id"]))


def test_a_bad_change_whose_apply_was_killed_is_rolled_back_by_the_next(fleet):
    borea, applied = fleet.report("borea").runner_pid, fleet.root() / "applied.json"
    with edited(fleet.inventory["sidecar"], env={"MEMORY_THREAD_POOL_SIZE": "many"}):
        killed = fleet.start("apply")
        wait_until(lambda: "many" in applied.read_text(), "the node to take the change")
        killed.kill()
        failed = fleet.run("apply", expect=1).err
    assert "atlas: rolled back" in failed and "is back as it was" in failed
    assert fleet.report("borea").runner_pid == borea
    fleet.run("plan")


def test_a_node_from_a_newer_fleetmem_is_refused(fleet):
    file = fleet.root() / "launch.json"
    sound = file.read_text()
    file.write_text(json.dumps(json.loads(sound) | {"version": "99.0.0", "release": "99.0.0-0"}))
    try:
        assert "fleetmem 99.0.0, which is newer" in fleet.run("apply", expect=1).err
    finally:
        file.write_text(sound)


def test_a_host_that_left_the_inventory_is_reported_until_it_is_taken_down(fleet):
    fleet.agent("main").store("My city is Lisbon.")
    hosts = {"atlas": fleet.inventory["hosts"]["atlas"]}
    agents = {name: agent for name, agent in fleet.inventory["agents"].items() if agent["host"] == "atlas"}
    with edited(fleet.inventory, hosts=hosts, agents=agents):
        assert "the host borea (this machine) is no longer in the inventory" in fleet.run("plan").out
        assert "borea" in fleet.run("apply").err
    assert "Lisbon" in fleet.agent("main").recall("city")
    fleet.run("down", "--limit", "borea")
    with edited(fleet.inventory, hosts=hosts, agents=agents):
        assert "borea" not in fleet.run("apply").text
    fleet.run("apply")
