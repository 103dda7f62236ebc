"""Today's Hermes, through stand-ins for its launcher and its loaders around the real 0.19.0."""

import subprocess

import pytest

from tests.support.hermes import AGENT_KEY, AGENT_KEY_MARK, hermes_fleet, in_one_process, offline
from tests.support.hermes_tools import hermes_behind_a_launcher


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    launcher = hermes_behind_a_launcher(tmp_path_factory.mktemp("launcher"))
    with hermes_fleet(tmp_path_factory.mktemp("today")) as fleet:
        fleet.profile |= {"hermes": str(launcher), "provider": "fleetmem"}
        fleet.give_token("ops")
        fleet.run("apply")
        yield fleet


def test_a_profile_is_applied_and_loaded_through_the_launcher(fleet):
    verdicts = fleet.verdicts("ops", "--deep")
    assert [verdicts[name]["status"] for name in ("profile", "isolation", "secrets")] == ["pass"] * 3
    assert "loaded by Hermes's own interpreter" in verdicts["profile"]["evidence"]
    assert not [profile for profile in fleet.run("plan", "--json").json["profiles"] if profile["changes"]]


def test_a_profile_gets_its_own_key_in_a_process_that_holds_anothers(fleet):
    (variable,) = (
        line.partition("=")[0]
        for line in fleet.run("exec", "main", "--", "env").out.splitlines()
        if AGENT_KEY_MARK in line
    )
    fleet.outputs.pop()  # which showed the key, as it was asked to
    env = {"HOME": fleet.env["HOME"], "HERMES_HOME": fleet.home("main"), variable: "the-launching-profiles"}
    told = [fleet.profile["hermes"], "-z", "The piano tuner is Fabrikam."]
    subprocess.run(told, env=env | offline(fleet.user_home), check=True, capture_output=True, timeout=120)
    assert fleet.model.last_turn.key == AGENT_KEY
    fleet.drain()
    assert "The piano tuner is Fabrikam." in fleet.agent("main").facts()
    assert not fleet.files_with(AGENT_KEY_MARK)


def test_one_process_keeps_two_profiles_apart_and_stores_no_cron_run(fleet):
    launched = [fleet.profile["hermes"], "--run-module", "timeit", "--number=1", "--repeat=1"]
    told = [("ops", "primary", "The kayak is red."), ("main", "primary", "The kayak is blue.")]
    in_one_process(fleet, launched, [*told, ("ops", "cron", "The kayak hull is cracked.")])
    fleet.drain()
    asked = [(agent, "cron", "What about the kayak?") for agent in ("ops", "main")]
    of_ops, of_main = in_one_process(fleet, launched, asked)
    assert "is red" in of_ops and "is blue" not in of_ops and "cracked" not in of_ops
    assert "is blue" in of_main and "is red" not in of_main


@pytest.mark.parametrize(
    ("more", "advice"),
    [
        ({"provider": "hy-memory"}, "Set `provider: fleetmem`"),
        (
            {"provider": "honcho", "honcho": {"base_url": "http://127.0.0.1:9"}},
            "hermes plugins install honcho",
        ),
    ],
)
def test_a_provider_that_cannot_work_there_is_refused_and_nothing_changes(fleet, monkeypatch, more, advice):
    before = (fleet.home("main") / "config.yaml").read_text()
    monkeypatch.setitem(fleet.inventory["profiles"], "other", fleet.profile | more)
    monkeypatch.setitem(fleet.inventory["agents"]["main"], "profile", "other")
    for command in ("plan", "apply"):
        done = fleet.run(command, expect=None)
        assert done.code != 0 and advice in " ".join((done.out + done.err).split())
    assert (fleet.home("main") / "config.yaml").read_text() == before
