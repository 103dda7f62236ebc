from fleetmem.alerts.finding import Finding
from fleetmem.alerts.history import HostHistory, with_report
from fleetmem.alerts.rules.input import RuleInput
from fleetmem.alerts.rules.writes import judge
from fleetmem.inventory.alert_policy import Thresholds
from tests.support.reports import NOW, observation

LIMIT = {"agent": "ops", "limit": 1, "spent": 2, "resumes_at": NOW + 3600}
WAITING = {"journal__queued": 2, "journal__oldest_queued_at": NOW - 86400}


def backlog_excuses(*observations):
    history = HostHistory()
    for seen in observations:
        history = with_report(history, seen.report, Thresholds(), NOW)
    times = {"asked_at": NOW, "now": NOW, "slot_after": float, "window_timeout": 3600}
    given = RuleInput(seen=seen, checks=[], history=history, usual={}, limits=Thresholds(), **times)
    found = [each for each in judge(given, seen.report) if isinstance(each, Finding)]
    return [each.excuse for each in found if each.name == "writes_backlog"]


def test_one_agents_spend_limit_does_not_hide_the_backlog_of_another():
    seen = observation(meter__limits_reached=[LIMIT], journal__oldest_unheld_at=NOW - 7200, **WAITING)
    assert backlog_excuses(seen) == [None]


def test_writes_that_a_limit_holds_are_no_backlog_and_get_time_to_catch_up():
    held = observation(meter__limits_reached=[LIMIT], **WAITING)
    assert backlog_excuses(held) == []
    assert backlog_excuses(held, observation(**WAITING)) == ["catching up after an interruption"]
