"""An alert names the very thing that is wrong, and the way out of it."""

from fleetmem.protocol.observation import LostRoot
from fleetmem.protocol.writes import Refusals, WriteSummary


def test_one_misaddressed_write_is_one_alert_with_its_id_and_namespace(simulate):
    sim = simulate()
    ids = {"id": "0651ab", "agent": None, "user_id": "sam", "agent_id": "default_agent"}
    write = WriteSummary(**ids, kind="add", state="parked", attempts=0, reason=None, received_at=sim.now)
    sim.nodes["atlas"].change("journal", parked=1, parked_undeclared=1, misaddressed=(write,))
    assert sim.passes() == ["firing: write_parked on atlas"] and len(sim.state.firing()) == 1
    finding = sim.alert("write_parked").finding
    assert "0651ab" in finding.evidence and "sam/default_agent" in finding.evidence
    assert "fleetmem writes retry 0651ab --agent AGENT" in finding.fix


def test_a_lost_root_is_told_with_the_way_back_also_by_a_controller_that_never_saw_it_whole(simulate):
    sim = simulate()
    node = sim.nodes["atlas"]
    node.running, node.wiped = False, True
    node.lost = LostRoot(evidence="it was applied", fix="fleetmem restore atlas --from copies")
    assert sim.passes() == ["firing: sidecar_down on atlas"]
    assert sim.alert("sidecar_down").finding.fix == node.lost.fix
    assert sim.daemon.fleet_view.hosts[0].state == "lost"


def test_writes_that_were_turned_away_between_two_passes_are_told_once(simulate):
    sim = simulate()
    sim.nodes["atlas"].change("journal", refusals=Refusals(count=3, last_at=sim.now))
    assert sim.passes(1) == ["firing: writes_backlog on atlas"]
    assert sim.alert("writes_backlog").finding.evidence.startswith("3 since")
    sim.restart()
    assert sim.passes(3) == ["resolved: writes_backlog on atlas"]
