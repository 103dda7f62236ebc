"""Spend limits are one alert each, and what an absent host spent is not forgotten."""

import json
import time

import pytest
from click.testing import CliRunner

from fleetmem.cli.main import main
from fleetmem.protocol.events import Usage
from fleetmem.protocol.report import LimitReached, Outage
from fleetmem.protocol.windows import AgentDigest, Outcome
from fleetmem.web.metrics import render_metrics
from fleetmem.web.pages.fleet import overview
from tests.support.console import text_of

HOUR = 3600


def spend(sim, **costs):
    for host, cost in costs.items():
        sim.nodes[host].usage.append(
            Usage(hour=sim.now, agent="ops", stage="extract", output_tokens=9, cost=cost)
        )


def reach_limit(node, agent):
    node.change(
        "meter", limits_reached=(LimitReached(agent=agent, limit=2, spent=2.1, resumes_at=node.clock()),)
    )


@pytest.mark.parametrize(("agent", "place"), [(None, "atlas"), ("ops", "atlas/ops")])
def test_writes_that_wait_for_a_limit_are_one_alert_and_no_backlog(simulate, agent, place):
    sim = simulate()
    node = sim.nodes["atlas"]
    reach_limit(node, agent)
    node.change("journal", queued=9, oldest_queued_at=sim.now)
    assert sim.passes(3, every=HOUR) == [f"firing: spend_limit_reached on {place}"]
    assert len(sim.state.firing()) == 1
    assert 'fleetmem_spend_limit_reached{host="atlas"} 1.0' in render_metrics(sim.daemon.fleet_view).decode()
    del node.facts["meter"]
    assert sim.passes() == [f"resolved: spend_limit_reached on {place}"]
    assert sim.passes(1, every=HOUR) == ["firing: writes_backlog on atlas"]


def test_one_agents_limit_hides_no_backlog_of_the_other_agents(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    reach_limit(node, "ops")
    node.change("journal", queued=9, oldest_queued_at=sim.now - HOUR, oldest_unheld_at=sim.now)
    assert sim.passes() == ["firing: spend_limit_reached on atlas/ops"]
    assert sim.passes(every=HOUR) == ["firing: writes_backlog on atlas"]
    assert "no spend limit holds" in sim.alert("writes_backlog").finding.evidence


def test_a_digest_that_waits_for_a_limit_is_not_overdue_and_is_made_up_for_once(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    reach_limit(node, None)
    sim.passes(1, every=14 * HOUR)
    waiting = AgentDigest(agent="ops", outcome=Outcome.SKIPPED, reason="it waits for the spend limit")
    node.windows = [node.windows[0].model_copy(update={"outcome": Outcome.SKIPPED, "agents": (waiting,)})]
    node.facts["last_good_digest_at"] = None
    assert sim.passes(2, every=4.5 * HOUR) == [] and node.digests == 1
    node.facts = {}
    assert sim.passes(3, every=HOUR) == ["resolved: spend_limit_reached on atlas"] and node.digests == 2


def test_an_outage_with_a_known_cause_gives_its_own_fix(simulate):
    sim = simulate()
    sim.nodes["atlas"].change(
        "meter", outage=Outage(base_url="u", since=0, reason="402", fix="Top up the balance.")
    )
    sim.passes()
    assert sim.alert("gateway_down").finding.fix == "Top up the balance."


@pytest.mark.parametrize("absence", ["away", "retired", "without its journal"])
def test_the_budget_and_the_page_keep_what_a_host_spent_that_at_the_next_start_is(simulate, absence):
    sim = simulate("atlas", "pi", alerts={"daily_budget": 1})
    spend(sim, pi=0.7)
    sim.passes(1)
    sim.nodes["pi"].usage.clear()
    if absence == "retired":
        sim.retire("pi")
    sim.nodes["pi"].unreachable = "ssh: timed out" if absence == "away" else None
    sim.restart()
    spend(sim, atlas=0.6)
    assert "firing: cost_over_budget on the fleet" in sim.passes(1)
    assert "1.30 price units" in text_of(sim, overview)


def test_a_renamed_host_is_not_counted_twice(simulate):
    sim = simulate("pi", alerts={"daily_budget": 1})
    spend(sim, pi=0.7)
    sim.passes(1)
    sim.keys["hosts"], sim.keys["agents"] = {"nas": sim.keys["hosts"]["pi"]}, {"ops": {"host": "nas"}}
    sim.nodes["nas"] = sim.nodes["pi"]
    sim.write_inventory()
    assert "cost_over_budget" not in str(sim.passes()) and sim.state.spending.names() == ["nas"]


def test_a_total_says_whom_it_is_without(simulate):
    sim = simulate("atlas", "pi", alerts={"daily_budget": 1})
    sim.nodes["pi"].unreachable = "ssh: timed out"
    spend(sim, atlas=1.5)
    sim.passes(1)
    assert "without pi" in sim.alert("cost_over_budget").finding.evidence
    assert "without pi" in text_of(sim, overview)


def test_cost_counts_hosts_that_are_away_or_retired_as_the_controller_recorded_them(simulate, monkeypatch):
    sim = simulate("atlas", "away", "never", "retired", start=time.time() - 60)
    sim.nodes["never"].unreachable = "ssh: timed out"
    spend(sim, atlas=1, away=2, retired=4)
    sim.passes(1)
    sim.nodes["away"].unreachable = "ssh: timed out"
    sim.retire("retired")
    monkeypatch.setattr("fleetmem.controller.fleet.Fleet.link", lambda _, host: sim.nodes[host.name])
    command = ["-i", str(sim.inventory_file), "--state-dir", str(sim.state_folder), "cost"]
    result = CliRunner().invoke(main, [*command, "--json"])
    printed = json.loads(result.stdout)
    assert (result.exit_code, printed["total"]["cost"]) == (3, 7)
    assert (list(printed["recorded"]), printed["without"]) == (["away", "retired"], ["away", "never"])
    assert "was spent by away, never." in CliRunner().invoke(main, command).stdout
    assert (
        json.loads(CliRunner().invoke(main, [*command, "--json", "--limit", "atlas"]).stdout)["recorded"]
        == {}
    )
