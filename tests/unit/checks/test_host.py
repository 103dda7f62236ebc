import pytest

from fleetmem.checks.host import check_host
from fleetmem.checks.secrets import against_source
from fleetmem.checks.verdict import exit_code
from fleetmem.errors import CouldNotTellError, FleetmemError
from fleetmem.protocol.observation import Observation
from tests.support.reports import NOW, agent, collection, host_spec, namespace, observation

STRAY = [collection(), collection("agent_memories_1536", 1536)]
LOST = [collection(namespaces=[namespace("ops"), namespace("ops", agent_id="default_agent")])]
CAP_HIT = {
    "kind": "cap_hit",
    "agent": "ops",
    "stage": "reconcile",
    "cap": 768,
    "recovered": False,
    "owner": "gateway",
}


def troubles(seen, wanted=None):
    checks = [check for check in check_host(wanted or seen.applied, seen) if check.check != "service"]
    assert all(check.fix for check in checks if check.status in ("warn", "fail"))
    assert all(check.expected and check.actual and check.evidence for check in checks)
    return {check.check: check.status for check in checks if check.status != "pass"}


def test_a_healthy_host_passes_and_shows_how_old_the_embedders_width_is():
    assert troubles(observation()) == {}
    (dims,) = [check for check in check_host(host_spec(), observation()) if check.check == "dims"]
    assert "10 min ago" in dims.evidence


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (
            {"runner__mode": "pro", "runner__graph": None},
            {"mode": "fail", "graph": "fail", "dims": "unknown"},
        ),
        ({"runner__version": "1.2.21"}, {"version": "fail"}),
        ({"runner__llm_model": "gpt-4.1-nano"}, {"llm": "fail"}),
        ({"runner__embedder_model": "text-embedding-3-small"}, {"embedder": "fail"}),
        ({"runner__collection": "agent_memories_1536"}, {"collection": "fail"}),
        ({"runner__graph__problem": "a column is missing"}, {"graph": "fail"}),
        ({"runner__graph__dims": 1536}, {"dims": "fail"}),
        ({"meter__embedder__width": 1024}, {"dims": "fail"}),
        ({"meter__embedder": None}, {"dims": "unknown"}),
        ({"bank__collections__0__dims": 128}, {"dims": "fail"}),
        ({"meter__llm__first_named": "chat-0324", "meter__llm__named": "chat-0324"}, {}),
        ({"meter__llm__named": "chat-mini"}, {"llm": "fail"}),
        (
            {"meter__outage": {"base_url": "http://gateway.test/v1", "since": NOW, "reason": "401"}},
            {"llm": "fail"},
        ),
        ({"missing_secrets": ["env:KEY"]}, {"secrets": "fail"}),
        ({"bank__collections": STRAY}, {"collection": "fail"}),
        ({"bank__collections": STRAY, "left_behind": ["agent_memories_1536"]}, {"collection": "warn"}),
        ({"bank__collections": LOST}, {"namespace": "fail"}),
        ({"bank": {"error": "locked"}}, {"collection": "unknown", "namespace": "unknown", "dims": "unknown"}),
        ({"journal__parked": 1, "journal__parked_undeclared": 1}, {"journal": "fail", "namespace": "fail"}),
        ({"journal__queued": 9, "journal__oldest_queued_at": NOW - 7200}, {"journal": "warn"}),
        (
            {"meter__last_cap_hit": {"seq": 1, "at": NOW, "body": CAP_HIT | {"recovered": True}}},
            {"token_cap": "warn"},
        ),
        ({"meter__last_cap_hit": {"seq": 1, "at": NOW - 7200, "body": CAP_HIT}}, {}),
        (
            {"meter__last_cap_hit": {"seq": 1, "at": NOW, "body": CAP_HIT}, "journal__parked": 1},
            {"token_cap": "fail", "journal": "fail"},
        ),
        ({"installed_at": NOW - 30 * 86400}, {"digest": "warn"}),
        ({"disk__free": 2**20}, {"disk": "fail"}),
        ({"holder": 666}, {"listener": "fail"}),
    ],
)
def test_each_fault_shows_in_its_own_check(change, expected):
    assert troubles(observation(**change)) == expected


@pytest.mark.parametrize(
    ("edit", "check"),
    [
        ({"sidecar__llm__max_output_tokens": 64000}, "llm"),
        ({"sidecar__embedder__base_url": "http://other.test/v1"}, "embedder"),
        ({"sidecar__llm__api_key": "env:OTHER"}, "secrets"),
        ({"sidecar__env": {"MEMORY_LANGUAGE": "en"}}, "sidecar"),
        ({"data_dir": "/other"}, "collection"),
        ({"port": 1}, "listener"),
        ({"agents": [agent("ops"), agent("new")]}, "namespace"),
    ],
)
def test_an_edit_that_was_not_applied_fails(edit, check):
    assert troubles(observation(), host_spec(**edit)) == {check: "fail"}


def test_agents_that_share_a_user_are_warned_of():
    spec = host_spec(agents=[agent("ops"), agent("main", user_id="sam-ops")], shared_user=True)
    assert troubles(observation(spec)) == {"isolation": "warn"}


def test_nothing_passes_where_nothing_could_be_seen():
    unreachable = check_host(host_spec(), Observation(host="atlas", unreachable="timed out"))
    assert {check.status for check in unreachable} == {"unknown"} and exit_code(unreachable) == 3
    absent = check_host(host_spec(), Observation(host="atlas"))
    assert {check.status for check in absent} == {"unknown", "fail"} and exit_code(absent) == 1


@pytest.mark.parametrize(
    ("trouble", "stale", "status"),
    [
        (None, False, "pass"),
        (None, True, "fail"),
        (CouldNotTellError("sealed"), False, "unknown"),
        (FleetmemError("gone"), False, "fail"),
    ],
)
def test_a_held_secret_is_compared_with_its_source(trouble, stale, status):
    (held,) = [check for check in check_host(host_spec(), observation()) if check.check == "secrets"]
    assert against_source(held, trouble, stale=stale).status == status
