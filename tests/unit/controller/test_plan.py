from types import SimpleNamespace

import pytest

from fleetmem.checks.host import check_host
from fleetmem.controller.rollout.plan import Action, choose_action, node_changes, notes_on_bank
from fleetmem.controller.rollout.regressions import regressions, rollback_point_from
from fleetmem.controller.transport.base import HostUnreachableError
from fleetmem.errors import FleetmemError
from fleetmem.inventory.model import SupervisorKind
from fleetmem.protocol.observation import Launch, ServiceFacts
from tests.support.reports import NOW, agent, host_spec, observation

HOST = SimpleNamespace(supervisor=SupervisorKind.SYSTEMD)
LAUNCH = Launch(release="r1", version="0.0.1", python="/python", supervisor="systemd", port=19527)
SERVICE = ServiceFacts(unit="u.service", user="sam", lingers=True, state="active", socket_state="active")


def seen(launch=None, service=None, **changes):
    parts = {"launch": LAUNCH.model_copy(update=launch), "service": SERVICE.model_copy(update=service)}
    return observation().model_copy(update=parts | changes)


@pytest.mark.parametrize(
    ("found", "action"),
    [
        (seen(), Action.NOTHING),
        (seen({"release": "r0"}), Action.RESTART_NODE),
        (seen({"release": ""}), Action.RESTART_NODE),
        (seen({"supervisor": "process"}), Action.RESTART_NODE),
        (seen(service={"drift": ("edited",)}), Action.RESTART_NODE),
        (seen(service={"socket_state": "inactive"}), Action.RESTART_NODE),
        (seen({"release": "r0"}, report=None, unreachable="speaks protocol 0"), Action.RESTART_NODE),
        (seen(report=None), Action.START),
        (seen(rollback_point=rollback_point_from(seen())), Action.FINISH),
    ],
)
def test_the_node_is_restarted_only_when_it_is_not_what_this_release_would_start(found, action):
    assert choose_action(found, node_changes(HOST, found, "r1"), stale_secrets=False) is action


def test_a_newer_node_is_refused_and_a_silent_one_is_unknown():
    with pytest.raises(FleetmemError, match="newer"):
        node_changes(HOST, seen({"version": "10.0.0"}), "r1")
    with pytest.raises(HostUnreachableError):
        node_changes(HOST, seen(report=None, unreachable="no answer"), "r1")


def test_an_upgrade_to_2_warns_of_a_shared_user_id():
    agents = [agent("ops", user_id="sam"), agent("main", user_id="sam")]
    old, new = (host_spec(agents=agents, sidecar__version=version) for version in ("1.2.21", "2.0.6"))
    bank = observation().report.bank
    assert "ops and main share a user id" in notes_on_bank(bank, old, new)[-1]
    assert "share" not in " ".join(notes_on_bank(bank, new, old))
    assert notes_on_bank(bank, new, new) == []


def outage(model):
    return {
        "meter__outage": {"model": model, "base_url": "http://gateway.test", "since": NOW, "reason": "503"}
    }


BLOCKED = {"state": "blocked", "runner": None, "obstacle": {"check": "graph", "message": "garbled"}}


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        ({}, {}, set()),
        ({}, {"runner__mode": "pro"}, {"mode"}),
        ({}, {"meter__embedder": None}, {"dims"}),
        ({}, {"journal__parked": 1}, {"journal"}),
        ({"journal__parked": 1}, {"journal__parked": 2}, set()),
        (outage("llm"), outage("embedder") | {"journal__parked": 1}, set()),
        (BLOCKED, BLOCKED, set()),
        ({"state": "waiting_for_secrets", "runner": None}, BLOCKED, {"sidecar"}),
    ],
)
def test_only_what_the_change_broke_is_a_reason_to_go_back(before, after, worse):
    sound = rollback_point_from(observation(**before)).sound
    assert {
        check.check for check in regressions(sound, check_host(host_spec(), observation(**after)))
    } == worse


@pytest.mark.parametrize(
    ("service", "status"),
    [
        ({}, "pass"),
        ({"crashes": ("signal",) * 2}, "pass"),
        ({"crashes": ("watchdog",) * 3}, "fail"),
        ({"lingers": False}, "fail"),
        ({"drift": ("edited",)}, "fail"),
        ({"socket_state": "failed"}, "fail"),
        ({"state": None, "socket_state": None, "error": "the user bus is not there"}, "unknown"),
    ],
)
def test_the_service_check_judges_the_units_with_or_without_a_node(service, status):
    for found in (seen(service=service), seen(service=service, report=None)):
        assert [c.status for c in check_host(host_spec(), found) if c.check == "service"] == [status]
