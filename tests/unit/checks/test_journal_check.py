import pytest

from fleetmem.checks.host import check_host
from tests.support.reports import NOW, collection, host_spec, namespace, observation

LOSS = {"found_at": NOW, "cause": "was deleted", "saved": 1, "missing": 2}
STRAY = {
    "id": "w1",
    "kind": "add",
    "agent": None,
    "user_id": "sam",
    "agent_id": "default_agent",
    "state": "parked",
    "attempts": 0,
    "reason": None,
    "received_at": NOW,
}
MISADDRESSED = {"journal__parked": 1, "journal__parked_undeclared": 1, "journal__misaddressed": [STRAY]}


def check(name, **changes):
    return next(found for found in check_host(host_spec(), observation(**changes)) if found.check == name)


@pytest.mark.parametrize(
    ("missing", "actual", "words"),
    [
        (2, "2 undelivered writes may be lost", "saved 1 undelivered write, and 2 may be lost"),
        (None, "undelivered writes may be lost", "an unknown number may be lost"),
    ],
)
def test_a_lost_journal_fails_with_its_counts_even_beside_a_parked_write(missing, actual, words):
    found = check("journal", journal__losses=[LOSS | {"missing": missing}], journal__parked=1)
    assert (found.status, found.actual) == ("fail", actual)
    assert words in found.evidence and "writes acknowledge atlas" in found.fix


def test_a_misaddressed_write_is_named_with_its_namespace_and_hides_no_stray_memories():
    assert "write w1 for sam/default_agent" in check("journal", **MISADDRESSED).evidence
    assert "write w1 for sam/default_agent" in check("namespace", **MISADDRESSED).actual
    strays = [collection(namespaces=[namespace("ops", agent_id="default_agent")])]
    assert "where no agent looks" in check("namespace", bank__collections=strays, **MISADDRESSED).actual


def test_an_erasure_that_a_reader_holds_up_warns_after_a_minute():
    statuses = [check("journal", journal__erasing_since=NOW - age).status for age in (5, 120)]
    assert statuses == ["pass", "warn"]
