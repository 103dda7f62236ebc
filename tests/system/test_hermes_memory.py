"""Two agents on one host, each the real Hermes, remember through the gate."""

import shutil

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support.faults import Hangs
from tests.support.fleet import KEY_MARK
from tests.support.hermes import AGENT_KEY, AGENT_KEY_MARK, hermes_fleet, record_turns
from tests.support.hermes_tools import hermes_without, installer_settings
from tests.support.waiting import wait_until

DAY = 86400


@pytest.fixture
def fleet(tmp_path_factory):
    with hermes_fleet(tmp_path_factory.mktemp("hermes")) as fleet:
        (fleet.folder / "soul.md").write_text("You keep the lighthouse.\n")
        fleet.profile["soul"] = "soul.md"
        assert "more extraction calls" in fleet.run("plan", expect=1).out
        assert not (fleet.user_home / ".hermes").exists()
        fleet.run("apply")
        yield fleet


def prepare_for_a_digest(fleet):
    ops = fleet.agent("ops")
    ops.store(" ".join(topic_facts("garden", 5)))
    ops.store("Remind me to water the garden.")


def assert_the_higher_layers_reach_the_prompt(fleet):
    prompt = fleet.tell("ops", "What about the garden, and when do I water the garden?").prompt
    listed = fleet.agent("ops").search("the garden")["memories"]
    schemas = [hit["content"] for hit in listed["profile"] if "schema" in hit["layer"]]
    intentions = [hit["content"] for hit in listed["proactive"]]
    assert schemas and intentions, listed
    recalled = prompt.partition("<relevant-memories>")[2]
    assert schemas[0][:60] in recalled
    assert intentions[0] in recalled


def test_a_fact_told_to_one_agent_is_recalled_in_its_next_run_and_never_by_the_other(fleet):
    first = fleet.tell("ops", "The boiler code is 4711.")
    assert first.key == AGENT_KEY
    assert "You keep the lighthouse." in first.prompt
    assert "4711" in fleet.tell("ops", "What about the boiler code?").prompt

    fleet.drain()
    assert fleet.agent("ops").facts() == ["The boiler code is 4711."]
    fleet.model.will_call("terminal", command="echo from the $((1 + 1))nd shell")
    other = fleet.tell("main", "What about the boiler code?")
    assert "from the 2nd shell" in other.prompt
    assert "4711" not in other.prompt


def test_no_key_is_on_the_disk_even_after_the_agent_has_used_its_terminal(fleet):
    fleet.model.will_call("terminal", command="env > ~/environment")
    fleet.tell("main", "Save your environment.")
    assert "HERMES_HOME" in (fleet.user_home / "environment").read_text()
    assert fleet.files_with(AGENT_KEY_MARK) == fleet.files_with(KEY_MARK) == []


def test_a_second_apply_changes_nothing_and_hermes_loads_the_provider(fleet):
    owned = [fleet.home("ops") / name for name in ("config.yaml", ".env", "SOUL.md")]
    before = [file.stat().st_mtime_ns for file in owned]
    assert [profile["changes"] for profile in fleet.run("apply", "--json").json["profiles"]] == [[], []]
    assert [file.stat().st_mtime_ns for file in owned] == before
    fleet.run("plan")
    verdicts = fleet.verdicts("ops", "--deep")
    assert {verdicts[name]["status"] for name in ("profile", "isolation", "secrets", "saved")} == {"pass"}
    assert "Hermes's own interpreter" in verdicts["profile"]["evidence"]


def test_a_run_during_a_digest_loses_nothing_and_the_schema_and_an_intention_then_reach_the_prompt(fleet):
    prepare_for_a_digest(fleet)
    hang = fleet.gateway.inject(Hangs(), "digest", times=1)
    digest = fleet.start("digest")
    try:
        assert hang.arrived.wait(300)
        assert "Northwind" in fleet.tell("ops", "The garden shed is red.").prompt
        assert fleet.report().state == "window"
    finally:
        hang.release()
    fleet.finish(digest)
    fleet.drain()
    assert "The garden shed is red." in fleet.agent("ops").facts()
    assert_the_higher_layers_reach_the_prompt(fleet)


def test_a_run_with_the_runner_dead_loses_nothing(fleet):
    fleet.drain()
    run, link, killed = (
        fleet.start("exec", "main", "--", "hermes", "-z", "The cat is Biscuit."),
        fleet.link(),
        set(),
    )

    def keep_it_dead():
        if (pid := link.observe().report.runner_pid) and pid not in killed:
            killed.add(pid)
            fleet.kill_runner()
        return run.poll() is not None

    wait_until(keep_it_dead, "the run to end", 300)
    fleet.finish(run)
    assert killed
    fleet.drain()
    assert fleet.agent("main").facts() == ["The cat is Biscuit."]


@pytest.mark.long
def test_days_of_talk_that_saved_nothing_are_found_and_replayed_once_and_cron_runs_do_not_count(fleet):
    fleet.tell("ops", "The boiler code is 4711.")
    fleet.tell("main", "The cat is Biscuit.")
    fleet.drain()
    record_turns(fleet.home("main"), "nightly", "cron", ["The report is due."] * 5, ago=DAY)
    assert fleet.verdicts("main")["saved"]["status"] == "pass"

    env = fleet.home("main") / ".env"
    env.write_text(env.read_text().replace("HY_MEMORY_USER_ID", "# HY_MEMORY_USER_ID"))
    record_turns(fleet.home("main"), "chatter", "telegram", ["Hello", "Thanks"], ago=0)
    fleet.tell("main", "The dog is Pepper.")
    record_turns(
        fleet.home("main"), "chat", "telegram", ["The cat is Crumb.", "The van is blue."], ago=2 * DAY
    )
    # While the newer turns count as in flight, the two old ones alone fail the check for a moment.
    verdicts = wait_until(
        lambda: "last 3 turns" in (found := fleet.verdicts("main"))["saved"]["actual"] and found,
        "a check that misses the three newest turns",
    )
    assert verdicts["saved"]["status"] == "fail"
    assert verdicts["profile"]["status"] == "fail"
    assert "fleetmem writes replay main" in verdicts["saved"]["fix"]

    fleet.run("run", "--once", expect=None)
    firing = {
        (alert["name"], alert["agent"]) for alert in fleet.run("alerts", "--json", expect=None).json["alerts"]
    }
    assert {("nothing_saved", "main"), ("drift", "main")} <= firing
    assert "ops" not in {agent for _, agent in firing}

    fleet.run("apply")
    assert fleet.run("writes", "replay", "main", "--dry-run", "--json").json["sent"] == 0
    assert fleet.run("writes", "replay", "main", "--json").json["sent"] == 5
    assert fleet.run("writes", "replay", "main", "--json").json["turns"] == []
    assert fleet.run("writes", "replay", "ops", "--json").json["turns"] == []
    fleet.drain()
    # The replayed name of the cat is older than the one that is known, and does not replace it.
    assert fleet.agent("main").facts() == ["The cat is Biscuit.", "The dog is Pepper.", "The van is blue."]
    assert fleet.verdicts("main")["saved"]["status"] == "pass"


def test_a_clone_fails_isolation_until_it_is_an_agent_with_ids_of_its_own(fleet):
    fleet.run("exec", "ops", "--", "hermes", "profile", "create", "twin", "--clone-from", "ops", "--no-alias")
    isolation = fleet.verdicts("ops")["isolation"]
    assert isolation["status"] == "fail" and str(fleet.home("twin")) in isolation["actual"]
    fleet.inventory["agents"]["twin"] = {"host": "atlas", "profile": "assistant"}
    fleet.run("apply")
    assert {fleet.verdicts("twin")[name]["status"] for name in ("profile", "isolation")} == {"pass"}


def test_an_update_that_takes_the_plugin_away_fails_the_profile_and_apply_mends_it(fleet, monkeypatch):
    updated = fleet.folder / "updated"
    monkeypatch.setitem(
        fleet.profile, "hermes", str(hermes_without(updated, "hy_memory_hermes", "hermes_hy_"))
    )
    monkeypatch.setattr(fleet, "env", fleet.env | installer_settings())
    for fault in ("the provider needs hermes-hy-memory", "plugins/hy-memory dangles"):
        profile = fleet.verdicts("ops")["profile"]
        assert profile["status"] == "fail" and fault in profile["actual"]
        fleet.run("apply")
        assert fleet.verdicts("ops")["profile"]["status"] == "pass"
        assert (fleet.home("ops") / "plugins/hy-memory/provider.py").resolve().is_relative_to(updated)
        shutil.rmtree(updated)
        hermes_without(updated, "hy_memory_hermes", "hermes_hy_")


@pytest.mark.long
def test_on_the_older_hy_memory_too_a_schema_and_an_intention_reach_the_prompt(tmp_path):
    with hermes_fleet(tmp_path, version="1.2.21", hosts={"atlas": ["ops"]}) as fleet:
        fleet.run("apply")
        prepare_for_a_digest(fleet)
        fleet.run("digest")
        assert_the_higher_layers_reach_the_prompt(fleet)
