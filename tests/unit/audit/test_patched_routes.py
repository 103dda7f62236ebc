"""A sidecar that was patched to digest over HTTP."""

from fleetmem.audit.adoption import adopt
from fleetmem.audit.verdicts import check_survey
from fleetmem.host.audit.jobs import cron_jobs, judge
from tests.support.surveys import DAY, NOW, survey


def patched(**changes):
    (line,) = cron_jobs("0 3 * * * curl -d '' localhost:19527/api/v1/digest", "the crontab", "crontab -e")
    job = judge(line, 19527, None)
    supervisor = {"pid": 811, "command": "python", "kind": "process", "name": "process 811"}
    return survey(supervisor=supervisor | {"stop": [job.pop("stop")], "jobs": [job]}, **changes)


def test_adopt_names_the_cron_line_and_says_what_takes_its_place():
    notes = " ".join(adopt(patched(), None, whole_host=True).notes)
    assert "line 1 of the crontab (0 3 * * *) calls a digest route" in notes and "`fleetmem run`" in notes


def test_its_digests_are_not_taken_for_times_when_it_was_down():
    digest = {"user_id": "sam", "agent_id": "hermes", "at": NOW - DAY}
    checks = check_survey(patched(started_at=NOW - 60, pipeline={"digests": [digest]}), "atlas", None)
    assert [check.status for check in checks if check.check == "journal"] == ["pass"]
