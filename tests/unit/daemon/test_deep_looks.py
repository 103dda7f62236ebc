"""The daily deep look finds what only it can see, and is never paid for more often than it should be."""

import pytest

from fleetmem.daemon.state.state import Pause
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.protocol.report import Extractions, LimitReached, NodeReport, NodeState, Outage

HOUR, DAY = 3600, 86400


@pytest.fixture
def simulate(simulate):
    """With no digest to fall due, or overdue, in between."""
    return lambda **more: simulate(digest={"schedule": "0 0 29 2 *"}, **more)


def test_the_first_comes_a_day_after_the_first_apply_and_one_by_hand_counts(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    assert sim.passes(1, every=DAY - 1) == [] and node.deep_looks == 0
    assert sim.passes() == [] and node.deep_looks == 1
    sim.now += 12 * HOUR
    node.deep_look()
    sim.state.deep_looks.remove("atlas")
    assert sim.passes(1, every=DAY - 1) == [] and node.deep_looks == 2


@pytest.mark.parametrize("trial", ["canary", "extraction", "embedder"])
def test_what_only_it_can_see_is_drift_and_resolves_the_same_day_once_mended(simulate, trial):
    sim = simulate()
    sim.nodes["atlas"].broken = {trial}
    assert sim.passes(1, every=DAY) + sim.passes() == ["firing: drift on atlas"]
    assert sim.alert("drift").finding.subject == trial
    sim.nodes["atlas"].broken = set()
    assert sim.passes(1, every=HOUR) + sim.passes() == ["resolved: drift on atlas"]


def test_a_model_that_invents_facts_is_a_warning(simulate):
    sim = simulate()
    sim.nodes["atlas"].facts["extractions"] = Extractions(with_facts=20, baseless=18, last_fact_at=sim.now)
    assert sim.passes() == ["firing: drift on atlas"]
    assert sim.alert("drift").finding.severity == "warning"


def test_one_that_cannot_be_made_is_repeated_twice_across_restarts_and_raises_cannot_check(simulate):
    sim = simulate()
    sim.nodes["atlas"].deep_look_error = FleetmemError("its reply never came")
    told = sim.passes(1, every=DAY)
    for _ in range(7):
        sim.restart()
        told += sim.passes(1, every=3 * HOUR)
    assert (told, sim.nodes["atlas"].deep_looks) == (["firing: cannot_check on atlas"], 3)
    assert sim.alert("cannot_check").finding.evidence == "its reply never came"


def test_it_is_recorded_before_it_is_paid_for(simulate, monkeypatch):
    sim, recorded = simulate(), []
    monkeypatch.setattr(
        sim.nodes["atlas"], "deep_look", lambda: recorded.append(sim.state.deep_looks.names())
    )
    sim.passes(1, every=DAY)
    assert recorded == [["atlas"]]


OBSTACLES = {
    "a pause": lambda sim, node: sim.state.pauses.put(Pause(until=sim.now + 2 * DAY, reason=""), "atlas"),
    "an outage": lambda sim, node: node.change(
        "meter", outage=Outage(base_url="u", since=0, reason="refused")
    ),
    "no runner": lambda sim, node: node.facts.update(state=NodeState.RESTARTING, runner=None),
    "a spend limit": lambda sim, node: node.change(
        "meter", limits_reached=(LimitReached(agent=None, limit=1, spent=1, resumes_at=0),)
    ),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_it_waits_without_an_alert_of_its_own_for(simulate, obstacle):
    sim = simulate()
    node = sim.nodes["atlas"]
    OBSTACLES[obstacle](sim, node)
    told = sim.passes(1, every=DAY) + sim.passes(2, every=2 * HOUR)
    assert node.deep_looks == 0
    node.facts = {}
    told += sim.passes(1, every=DAY)
    assert node.deep_looks == 1 and "cannot_check" not in str(told)


def test_a_node_too_old_to_keep_the_result_is_not_asked_and_that_is_told(simulate, monkeypatch):
    sim = simulate()
    node, report = sim.nodes["atlas"], sim.nodes["atlas"].report
    monkeypatch.setattr(
        node, "report", lambda: NodeReport(**report().model_dump(exclude={"last_deep_look_at"}))
    )
    assert sim.passes(1, every=DAY) + sim.passes(2, every=HOUR) == ["firing: cannot_check on atlas"]
    assert node.deep_looks == 0 and "too old" in sim.alert("cannot_check").finding.evidence


@pytest.mark.parametrize(("setting", "looks"), [("off", 0), (False, 0), (None, 0), ("2d", 2)])
def test_the_policy_turns_it_off_or_sets_its_period(simulate, setting, looks):
    sim = simulate(alerts={"overrides": {"atlas": {"deep_look": setting}}})
    assert sim.passes(4, every=DAY) == [] and sim.nodes["atlas"].deep_looks == looks


def test_a_period_that_is_no_time_is_refused(simulate):
    with pytest.raises(BadInputError, match=r"alerts\.yaml:1: deep_look: .*30m"):
        simulate(alerts={"deep_look": "daily"})


def test_a_single_pass_waits_for_it_and_tells_what_it_found(simulate):
    sim = simulate()
    sim.nodes["atlas"].broken = {"canary"}
    sim.now += DAY
    assert [alert.finding.subject for alert in sim.daemon.once()] == ["canary"]
