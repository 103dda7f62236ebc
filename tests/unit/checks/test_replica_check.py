import pytest

from fleetmem.checks.host import check_host
from tests.support.reports import NOW, host_spec, observation

SPEC = host_spec(replica={"url": "/mnt/nas"})


def verdicts(spec=SPEC, applied=SPEC, **facts):
    seen = observation(applied, replica={"lag": 0.2, "read_back_at": NOW - 3600} | facts)
    return [check.status for check in check_host(spec, seen) if check.check == "replica"]


@pytest.mark.parametrize(
    ("facts", "status"),
    [
        ({}, "pass"),
        ({"lag": 61}, "fail"),
        ({"problem": "refused"}, "fail"),
        ({"superseded": True}, "fail"),
        ({"needs_snapshot": True}, "fail"),
        ({"read_back_at": NOW - 3 * 86400}, "fail"),
        ({"read_back_at": None}, "warn"),
        ({"unsent_since": NOW}, "warn"),
        ({"mended": "rot"}, "warn"),
        ({"on_own_disk": True}, "warn"),
    ],
)
def test_it_passes_only_when_the_replica_is_level_and_was_lately_read_back(facts, status):
    assert verdicts(**facts) == [status]


def test_a_host_without_a_replica_has_no_verdict_unless_one_is_to_be_applied():
    assert verdicts(host_spec(), host_spec()) == [] and verdicts(SPEC, host_spec()) == ["fail"]
