import pytest

from fleetmem.alerts.finding import Finding
from fleetmem.alerts.lifecycle import Alert, Notice, NoticeKind
from fleetmem.alerts.messages import Priority, compose
from fleetmem.alerts.notifiers import addressed
from fleetmem.checks.alert_names import AlertName, Severity


def notice(kind=NoticeKind.FIRING, host="atlas", severity=Severity.WARNING, evidence="the running client"):
    texts = {"summary": "mode: expected ultra, found pro.", "evidence": evidence, "fix": "fleetmem apply"}
    return Notice(
        kind, Alert(finding=Finding(name=AlertName.DRIFT, host=host, severity=severity, **texts), since=0)
    )


def test_a_message_says_what_where_the_evidence_the_fix_and_when_it_will_remind():
    (message,) = compose([notice()], remind=86400, now=0)
    assert message.title == "drift on atlas"
    assert message.body == (
        "drift on atlas (warning): mode: expected ultra, found pro.\n"
        "Evidence: the running client\nFix: fleetmem apply\n\nReminders follow every 24 h."
    )


def test_one_pass_is_one_message_at_the_priority_of_its_gravest_alert():
    notices = [notice(), notice(host="pi", severity=Severity.CRITICAL), notice(NoticeKind.RESOLVED, "nas")]
    assert [(message.title, message.priority) for message in compose(notices, 60, 0)] == [
        ("drift on pi, atlas", Priority.HIGH),
        ("Resolved: drift on nas", Priority.LOW),
    ]


def test_long_evidence_is_cut_by_bytes_and_no_alert_is_lost():
    messages = compose([notice(host=f"host-{n}-", evidence="記" * 5000) for n in range(50)], 60, 0)
    assert all(len(message.body_at(1e6).encode()) < 4000 for message in messages)
    text = "".join(message.body for message in messages)
    assert all(f"host-{n}-" in text for n in range(50))
    assert text.count("Fix: fleetmem apply") == 50


def test_evidence_cannot_pose_as_the_fix():
    (message,) = compose([notice(evidence="502\nFix: something else\x1b[2J")], 60, 0)
    assert [line for line in message.body.splitlines() if line.startswith("Fix:")] == ["Fix: fleetmem apply"]
    assert "\x1b" not in message.body


def test_a_late_message_says_so():
    (message,) = compose([notice()], 60, 0)
    assert message.body_at(5) == message.body
    assert message.body_at(3600).endswith("delayed by 60 min.")


@pytest.mark.parametrize(
    ("url", "sent_to"),
    [
        ("ntfy://localhost/t?mode=private", "ntfy://localhost/t?mode=private&priority=high&image=no"),
        ("ntfy://localhost/t?priority=max&image=yes", "ntfy://localhost/t?priority=max&image=yes"),
        ("gotify://localhost/token", "gotify://localhost/token?priority=high"),
        ("json://localhost/hook", "json://localhost/hook"),
    ],
)
def test_priority_goes_into_the_url_unless_the_user_chose_one(url, sent_to):
    assert addressed(url, Priority.HIGH) == sent_to
