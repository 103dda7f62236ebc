"""Ctrl-C, or a reader that leaves, finds nothing half done, and the command says how things stand."""

import json

import pytest

from fleetmem.demo.sentences import topic_facts
from tests.support.faults import Hangs
from tests.support.fleet import running_fleet
from tests.support.terminal import IN_FOREGROUND, press_ctrl_c, read_until
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def applied(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("ctrl-c"), hosts={"atlas": ["ops"]}) as fleet:
        fleet.agent("ops").store("My city is Lisbon.")
        yield fleet


@pytest.fixture
def fleet(applied):
    """With the inventory that the host has: a test may have left an edit unapplied."""
    applied.inventory["sidecar"]["env"] = applied.report().spec.sidecar.env
    return applied


def interrupted(fleet, command):
    press_ctrl_c(command)
    result = fleet.finish(command, expect=1)
    assert "Interrupted.\n" in result.err
    return result


def interrupted_in_its_window(fleet, *arguments):
    """Returns what it said, once the window has ended well without it."""
    command = fleet.start(*arguments, **IN_FOREGROUND)
    fleet.wait_for(lambda report: report.window, "the window to open")
    said = interrupted(fleet, command).err
    fleet.wait_for(lambda report: not report.window, "the window to end")
    fleet.drain()
    assert "ends by itself" in said
    assert fleet.run("history", "--json").json["windows"][0]["outcome"] != "failed"
    assert "Lisbon" in fleet.agent("ops").recall("city")
    return said


def change_the_runner(fleet, size):
    fleet.inventory["sidecar"]["env"] = {"MEMORY_THREAD_POOL_SIZE": size}


def start_changing(fleet, size):
    change_the_runner(fleet, size)
    command = fleet.start("apply", **IN_FOREGROUND)
    read_until(command, "restart the runner")  # the change then lasts as long as a runner's start
    return command


def test_an_apply_that_has_changed_nothing_yet_ends_at_once(fleet):
    runner, hang = fleet.report().runner_pid, fleet.gateway.inject(Hangs(), times=1)
    change_the_runner(fleet, "17")
    command = fleet.start("apply", "--json", **IN_FOREGROUND)
    try:
        wait_until(hang.arrived.is_set, "the models to be tried")
        result = interrupted(fleet, command)
    finally:
        fleet.gateway.heal()
    assert result.json["ok"] is False and "atlas: no change to it is half made" in result.json["error"]
    assert fleet.report().runner_pid == runner


def test_a_host_in_mid_change_is_finished_first(fleet):
    assert "atlas: changed, and verified" in interrupted(fleet, start_changing(fleet, "18")).err
    assert fleet.run("apply").out == "atlas: no changes\n"


@pytest.mark.long
def test_a_bad_change_is_put_back_first(fleet):
    before = fleet.inventory["sidecar"]["env"]
    said = interrupted(fleet, start_changing(fleet, "many")).err
    assert "atlas: rolled back" in said and "is back as it was" in said
    fleet.inventory["sidecar"]["env"] = before
    assert fleet.run("apply").out == "atlas: no changes\n"


@pytest.mark.long
def test_a_second_ctrl_c_leaves_the_host_to_the_next_apply(fleet):
    command = start_changing(fleet, "19")
    press_ctrl_c(command)
    read_until(command, "finished first")
    assert "The next `apply` verifies it" in interrupted(fleet, command).err
    fleet.run("apply")


def test_an_apply_whose_reader_has_left_goes_on(fleet):
    fleet.inventory["agents"]["scout"] = {"host": "atlas"}
    command = fleet.start("apply")
    command.stderr.close()
    assert (command.stdout.read(), command.wait()) == ("atlas: serving\n", 0)


def test_the_node_finishes_a_migration_and_a_second_run_adds_nothing(fleet):
    facts, source = topic_facts("kayak", 3), fleet.folder / "facts.jsonl"
    source.write_text("".join(json.dumps({"content": fact}) + "\n" for fact in facts))
    arguments = ("migrate", source, "--from", "jsonl", "--agent", "ops")
    fleet.gateway.inject(Hangs(), times=1)
    command = fleet.start(*arguments, **IN_FOREGROUND)
    try:
        read_until(command, "in the journal")
        assert "in the journal" in interrupted(fleet, command).err
    finally:
        fleet.gateway.heal()
    fleet.run(*arguments)
    assert [fact for fact in fleet.agent("ops").facts() if "kayak" in fact] == sorted(facts)


def test_a_digest_ends_by_itself(fleet):
    assert "atlas: its digest window" in interrupted_in_its_window(fleet, "digest")


@pytest.mark.long
def test_a_backup_ends_by_itself_and_leaves_no_part_of_a_copy(fleet):
    interrupted_in_its_window(fleet, "backup", "--to", fleet.folder / "copies")
    assert not list(fleet.folder.glob("copies/**/*.partial"))


@pytest.mark.long
def test_a_restore_ends_by_itself_with_its_replay(fleet):
    fleet.run("backup")
    fleet.agent("ops").store("My hobby is bees.")
    interrupted_in_its_window(fleet, "restore", "atlas", "--yes")
    assert "bees" in fleet.agent("ops").recall("hobby")


@pytest.mark.long
def test_a_repair_ends_by_itself(fleet):
    interrupted_in_its_window(fleet, "repair", "embeddings", "atlas", "--all", "--yes")
    fleet.run("verify")


@pytest.mark.long
def test_windows_side_by_side_do_not_keep_an_interrupted_command_waiting(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"], "borea": ["main"]})
    fleet.policies["digest"] = {"parallel": 2}
    fleet.run("apply")
    for fact in topic_facts("boiler", 5):
        fleet.agent("ops").store(fact)
    hang = fleet.gateway.inject(Hangs())
    command = fleet.start("digest", **IN_FOREGROUND)
    try:
        wait_until(hang.arrived.is_set, "the digest to call the gateway", timeout=180)
        assert "No window is cut short" in interrupted(fleet, command).err
        assert any(fleet.report(host).window for host in ("atlas", "borea"))
    finally:
        fleet.gateway.heal()
