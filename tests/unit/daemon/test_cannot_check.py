"""What stays unknown is told, unless another alert has told why."""

import threading

from fleetmem.checks.verdict import Check, Status
from fleetmem.daemon.view import ProfilesSeen
from fleetmem.protocol.observation import ServiceFacts
from fleetmem.protocol.report import NodeState
from fleetmem.protocol.windows import WindowKind, WindowRecord

MINUTE, HOUR = 60, 3600
NO_SYSTEMD = ServiceFacts(unit="node.service", user=None, lingers=True, error="systemctl timed out")


def test_a_check_that_stays_unknown_fires_however_often_the_controller_restarts(simulate):
    sim = simulate()
    sim.nodes["atlas"].service = NO_SYSTEMD
    for _ in range(3):
        assert sim.passes(1, every=25 * MINUTE) == []
        sim.restart()
    assert sim.passes(1, every=10 * MINUTE) + sim.passes(1) == ["firing: cannot_check on atlas"]
    finding = sim.alert("cannot_check").finding
    assert "service check" in finding.summary and finding.evidence == "systemctl timed out"
    sim.nodes["atlas"].service = None
    assert sim.passes() == ["resolved: cannot_check on atlas"]


def test_a_check_that_is_known_in_between_starts_its_time_again(simulate):
    sim = simulate(alerts={"cannot_check": "10m"})
    for service in (NO_SYSTEMD, None, NO_SYSTEMD):
        sim.nodes["atlas"].service = service
        assert sim.passes(2, every=9 * MINUTE) == []
    assert sim.passes(2, every=MINUTE) == ["firing: cannot_check on atlas"]


def test_an_agents_check_fires_for_that_agent_unless_its_drift_gives_the_same_reason(simulate, monkeypatch):
    def check(agent, name, status):
        texts = {"expected": "e", "actual": "a", "evidence": "config.yaml:3: a tab"}
        return Check(host="atlas", agent=agent, check=name, status=status, **texts)

    unknown = [check(agent, "saved", Status.UNKNOWN) for agent in ("ops", "notes")]
    seen = ProfilesSeen([*unknown, check("notes", "profile", Status.FAIL)])
    monkeypatch.setattr("fleetmem.daemon.observe.host.declares_profiles", lambda *_: True)
    monkeypatch.setattr("fleetmem.daemon.observe.host.check_profiles", lambda *_: seen)
    assert simulate().passes(3, every=HOUR) == [
        "firing: drift on atlas/notes",
        "firing: cannot_check on atlas/ops",
    ]


def test_what_another_alert_explains_does_not_fire_during_it_nor_just_after(simulate):
    sim = simulate("blocked", "unread")
    blocked, unread = sim.nodes.values()
    blocked.facts = {"state": NodeState.RESTARTING, "runner": None}
    unread.change("bank", error="database is locked", collections=())
    assert sim.passes(3, every=HOUR) == ["firing: sidecar_down on blocked", "firing: drift on unread"]
    blocked.facts["state"] = NodeState.STARTING
    assert sim.passes() == []


def test_an_open_window_is_no_reason_to_fire(simulate):
    sim = simulate(digest={"timeout": "3h"})
    window = WindowRecord(id="w", kind=WindowKind.REPAIR, started=sim.now)
    sim.nodes["atlas"].facts = {"state": NodeState.WINDOW, "window": window, "runner": None}
    assert sim.passes(3, every=HOUR) == [] and sim.state.firing() == []


def test_losing_sight_of_the_host_does_not_resolve_it(simulate):
    sim = simulate()
    sim.nodes["atlas"].service = NO_SYSTEMD
    assert sim.passes(3, every=HOUR) == ["firing: cannot_check on atlas"]
    sim.nodes["atlas"].unreachable = "ssh: timed out"
    assert sim.passes() == ["firing: host_down on atlas"]
    sim.nodes["atlas"].unreachable = None
    assert sim.passes() == ["resolved: host_down on atlas"]


def test_an_observation_that_never_ends_fires(simulate):
    sim, release = simulate(alerts={"interval": "3ms"}), threading.Event()
    sim.nodes["atlas"].before_answering = release.wait
    try:
        assert sim.passes(3, every=HOUR) == ["firing: cannot_check on atlas"]
    finally:
        release.set()
