import pytest

from fleetmem.daemon.state.state import Pause

MINUTE, UNTIL_THREE = 60, 14 * 3600


def digest_checks(sim):
    return [c for view in sim.daemon.fleet_view.hosts for c in view.observed.checks if c.check == "digest"]


@pytest.mark.parametrize(("digest", "minutes"), [({}, 60), ({"parallel": 2}, 30), ({"catch_up": "10m"}, 10)])
def test_a_host_that_missed_the_round_warns_once_it_is_over_and_until_its_next_digest(
    simulate, digest, minutes
):
    sim = simulate("atlas", "pi", digest={"timezone": "Europe/Berlin", **digest})
    sim.state.pauses.put(Pause(until=sim.now + 2 * UNTIL_THREE, reason=""), "pi")
    sim.passes(1, every=UNTIL_THREE)
    sim.passes(1, every=minutes * MINUTE - 1)
    assert [check.status for check in digest_checks(sim)] == ["pass", "pass"]
    assert sim.passes(1) == []
    assert [check.status for check in digest_checks(sim)] == ["pass", "warn"]
    assert digest_checks(sim)[1].actual.startswith("missed the round")
    sim.nodes["pi"].digest()
    sim.passes(1)
    assert [check.status for check in digest_checks(sim)] == ["pass", "pass"]
