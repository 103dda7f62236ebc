"""Alerts in the form that Alertmanager takes."""

from collections.abc import Iterable
from datetime import UTC, datetime

from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.messages import Message
from fleetmem.alerts.notifiers import request


def shown(alerts: Iterable[Alert]) -> list[Alert]:
    """One that was announced stays although it is muted, or Alertmanager would call it resolved."""
    return [alert for alert in alerts if alert.firing and (alert.announced or not alert.muted_by)]


def labels(alert: Alert) -> dict[str, str]:
    finding = alert.finding
    given = {"host": finding.host, "agent": finding.agent, "subject": finding.subject}
    fixed = {"alertname": finding.name.value, "severity": finding.severity.value, "service": "fleetmem"}
    return fixed | {name: value for name, value in given.items() if value}


def post(url: str, firing: list[Alert], posted_before: list[Alert], now: float, lasting: float) -> None:
    """Renews the firing alerts for `lasting` seconds, and ends those that no longer fire."""
    current = [labels(alert) for alert in firing]
    entries = [_entry(alert, now + lasting) for alert in firing]
    entries += [_entry(alert, now) for alert in posted_before if labels(alert) not in current]
    if entries:
        _post(url, entries)


def post_trial(url: str, message: Message) -> None:
    """With no end given, Alertmanager ends it by itself."""
    named = {"alertname": "trial", "severity": "warning", "service": "fleetmem"}
    _post(url, [{"labels": named, "annotations": {"summary": message.body}}])


def _post(url: str, entries: list[dict[str, object]]) -> None:
    request("POST", f"{url.rstrip('/')}/api/v2/alerts", entries)


def _entry(alert: Alert, ends: float) -> dict[str, object]:
    finding = alert.finding
    return {
        "labels": labels(alert),
        "annotations": {"summary": finding.summary, "description": finding.evidence, "fix": finding.fix},
        "startsAt": datetime.fromtimestamp(min(alert.since, ends), UTC).isoformat(),
        "endsAt": datetime.fromtimestamp(ends, UTC).isoformat(),
    }
