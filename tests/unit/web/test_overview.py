"""The overview tells the truth."""

import pytest

from fleetmem.daemon.state.state import Pause
from fleetmem.protocol.events import Usage
from fleetmem.protocol.report import NodeState, ReplicaFacts
from fleetmem.protocol.windows import Outcome, WindowKind, WindowRecord
from fleetmem.web.pages import fleet, history
from fleetmem.web.render import commands_in
from tests.support.console import page_of, text_of

DAY = 86400


def headline(sim):
    found = page_of(sim, fleet.overview)[1].values["headline"]
    return found.tone, found.text


def stop(sim):
    sim.nodes["pi"].running, sim.nodes["pi"].downed = False, True


def pause(sim):
    sim.state.pauses.put(Pause(until=sim.now + 3 * DAY, reason=""), "pi")


@pytest.mark.parametrize(
    ("trouble", "words"),
    [
        (stop, "pi is stopped"),
        (pause, "pi is paused"),
        (lambda sim: setattr(sim.nodes["pi"], "unreachable", "timed out"), "pi is unreachable"),
        (lambda sim: sim.nodes["pi"].facts.update(state=NodeState.STARTING), "pi"),
        (lambda sim: sim.nodes["pi"].change("disk", free=600 * 2**20), "Disk on pi"),
        (lambda sim: sim.nodes["pi"].change("journal", parked=1), "on pi"),
    ],
)
def test_the_headline_is_green_only_while_all_is_well_and_names_what_is_not_before_any_alert(
    simulate, trouble, words
):
    sim = simulate("atlas", "pi")
    assert headline(sim) == ("idle", "Taking the first look")
    sim.passes(1)
    assert headline(sim) == ("pass", "All is well")
    trouble(sim)
    sim.passes(1)
    tone, text = headline(sim)
    assert tone != "pass" and words in text


def test_a_missed_night_is_in_the_headline_and_has_no_green_digest(simulate):
    sim = simulate(digest={"catch_up": "1h", "timezone": "UTC"})
    sim.passes(1, every=15 * 3600 + 60)
    assert sim.nodes["atlas"].digests == 1
    sim.passes(1, every=DAY + 2 * 3600)
    _, page = page_of(sim, fleet.overview)
    assert page.values["headline"].tone != "pass" and "digest" in page.values["headline"].text.lower()
    assert [day.digest for day in page.values["days"]["atlas"]][-2:] == ["pass", None]
    assert "Digested 26 h ago Tue 5 Jan 2027, 03:01 UTC" in text_of(sim, fleet.overview)


def test_an_old_pass_is_never_called_well(simulate):
    sim = simulate()
    sim.passes(1)
    sim.now += 101
    assert headline(sim)[0] == "fail" and "All is well" not in text_of(sim, fleet.overview)


def test_a_week_old_alert_says_its_age_its_date_and_its_zone(simulate):
    sim = simulate()
    sim.passes(1, every=1)
    sim.nodes["atlas"].unreachable = "timed out"
    sim.passes(2)
    sim.passes(1, every=7 * DAY)
    assert "7 days ago Mon 4 Jan 2027, 13:00 CET" in text_of(sim, fleet.overview)


def test_many_backups_hide_no_digest_and_outlast_a_restart_while_the_host_is_away(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    sim.passes(2, every=8 * 3600)
    for number in range(40):
        times = {"started": sim.now + number, "ended": sim.now + number, "outcome": Outcome.DONE}
        node.windows.insert(0, WindowRecord(id=f"b{number}", kind=WindowKind.BACKUP, snapshot="s", **times))
    sim.passes(1, every=60)
    node.unreachable = "timed out"
    sim.restart()
    sim.passes(1)
    today = page_of(sim, fleet.overview)[1].values["days"]["atlas"][-1]
    assert (today.digest, today.snapshots) == ("pass", 40)
    assert "its latest windows may be missing" in text_of(sim, history.listing)


@pytest.mark.parametrize(
    ("facts", "words"),
    [
        ({"lag": 0}, "level with the host"),
        ({"lag": 190}, "3 min behind"),
        ({"lag": 0, "problem": "403"}, "it has a fault"),
    ],
)
def test_a_replicas_lag_is_told_in_words(simulate, facts, words):
    sim = simulate()
    sim.nodes["atlas"].facts["replica"] = ReplicaFacts(**facts)
    sim.passes(1)
    assert f"Replica {words}" in text_of(sim, fleet.overview)


def test_cost_has_a_unit_and_names_a_host_that_has_gone_since_and_tokens_without_a_price(simulate):
    sim = simulate("atlas", "pi")
    sim.keys["console"] = {"currency": "EUR"}
    sim.write_inventory()
    for name, cost in (("atlas", 0.25), ("pi", None)):
        sim.nodes[name].usage.append(
            Usage(hour=sim.now, agent=None, stage="extract", input_tokens=1200, cost=cost)
        )
    sim.passes(1)
    sim.nodes["pi"].unreachable = "timed out"
    sim.passes(1)
    text = text_of(sim, fleet.overview)
    assert (
        "0.25 EUR" in text
        and "without pi since Mon 4 Jan" in text
        and "1,200 tokens of pi that have no price" in text
    )


def test_a_key_that_a_gateway_quotes_is_on_no_page(simulate):
    sim = simulate()
    sim.nodes["atlas"].change("runner", llm_model="sk-the-first-key")
    sim.passes(2)
    text = text_of(sim, fleet.host, host="atlas")
    assert "[secret]" in text and "sk-the-first-key" not in text


@pytest.mark.parametrize(
    ("advice", "commands"),
    [
        (
            "Keep `fleetmem run` running, or: fleetmem digest --limit a.b",
            ["fleetmem run", "fleetmem digest --limit a.b"],
        ),
        (
            "fleetmem writes list, then fleetmem writes retry ID.",
            ["fleetmem writes list", "fleetmem writes retry ID"],
        ),
        ("Upgrade fleetmem on that host.", []),
    ],
)
def test_the_commands_in_a_fix_can_be_copied_alone(advice, commands):
    assert [part for part, is_command in commands_in(advice) if is_command] == commands
