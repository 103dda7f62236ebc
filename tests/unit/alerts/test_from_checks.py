from pathlib import Path

import pytest

from fleetmem.alerts.finding import BlindSpot
from fleetmem.alerts.history import HostHistory
from fleetmem.alerts.reference import with_reference
from fleetmem.alerts.rules.host import judge_host
from fleetmem.alerts.rules.input import RuleInput
from fleetmem.checks.definition import Need
from fleetmem.checks.host import check_host, checks_needing, unsteady_checks
from fleetmem.checks.verdict import Verdicts
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.protocol.observation import Observation
from tests.support.reports import NOW, observation

MIB = 2**20


def raised(seen, checks, managed=True):
    given = RuleInput(
        seen=seen,
        managed=managed,
        checks=checks,
        history=HostHistory(),
        usual={},
        limits=Thresholds(),
        asked_at=NOW,
        now=NOW,
        slot_after=lambda moment: moment + 86400,
        window_timeout=3600,
    )
    return {f"{each.severity} {each.name}" for each in judge_host(given) if not isinstance(each, BlindSpot)}


def verdict(name, outcome, agent=None):
    return getattr(Verdicts("atlas", name, "well", agent), outcome)("ill", "a test", "Mend it.")


def test_the_tables_of_checks_and_alerts_are_current():
    page = (Path(__file__).parents[3] / "docs/checks.md").read_text(encoding="utf-8")
    assert page == with_reference(page), "run `make docs`"


@pytest.mark.parametrize(
    ("check", "alerts"),
    [
        (verdict("mode", "failed"), {"critical drift"}),
        (verdict("llm", "warned"), set()),
        (verdict("extraction", "warned"), {"warning drift"}),
        (verdict("token_cap", "failed"), set()),
        (verdict("disk", "failed"), {"critical drift"}),
        (verdict("secrets", "failed", "ops"), {"critical drift"}),
        (verdict("archive", "failed", "ops"), {"critical drift"}),
        (verdict("saved", "failed", "ops"), {"critical nothing_saved"}),
        (verdict("saved", "warned", "ops"), set()),
        (verdict("budget", "warned", "ops"), {"warning memory_nearly_full"}),
    ],
)
def test_a_verdict_raises_what_its_definition_says(check, alerts):
    assert raised(observation(), [check]) == alerts


def test_a_failure_that_another_alert_tells_of_is_not_also_drift():
    seen = observation(disk__free=MIB)
    assert raised(seen, check_host(seen.applied, seen)) == {"critical disk_low"}


def test_a_lost_journal_is_drift_although_a_parked_write_has_its_alert():
    seen = observation(journal__parked=1, journal__set_aside=["journal.db.damaged"])
    assert raised(seen, check_host(seen.applied, seen)) == {"warning write_parked", "critical drift"}


def test_without_a_node_a_failed_digest_is_drift():
    checks = [verdict("digest", "failed")]
    assert raised(Observation(host="atlas"), checks, managed=False) == {"critical drift"}


@pytest.mark.parametrize(("free", "status"), [(79, "fail"), (80, "warn"), (543, "warn"), (544, "pass")])
def test_the_disk_check_wants_room_for_one_copy_of_the_bank_and_prefers_two(free, status):
    seen = observation(disk__free=free * MIB, disk__bank_size=16 * MIB)
    assert [check.status for check in check_host(seen.applied, seen) if check.check == "disk"] == [status]


def test_the_definitions_say_which_checks_a_deep_look_decides_and_which_an_apply_is_not_blamed_for():
    assert checks_needing(Need.DEEP_LOOK) == {"canary", "extraction", "index", "embedder"}
    assert unsteady_checks(observation().report) == set()
    assert unsteady_checks(observation(journal__parked=1).report) == {"journal", "token_cap"}
