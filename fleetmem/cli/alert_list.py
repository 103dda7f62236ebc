"""Alerts as the commands print them."""

import time
from collections.abc import Sequence
from typing import Any

from fleetmem.cli.output import iso_time, say
from fleetmem.operations.alerts import Alert
from fleetmem.wording import span


def alert_json(alert: Alert) -> dict[str, Any]:
    finding = alert.finding
    return {
        "name": finding.name.value,
        "host": finding.host,
        "agent": finding.agent,
        "severity": finding.severity.value,
        "since": iso_time(alert.since),
        "summary": finding.summary,
        "fix": finding.fix,
        "evidence": finding.evidence,
        "hosts": list(finding.hosts),
        "muted_by": alert.muted_by,
    }


def print_alerts(alerts: Sequence[Alert]) -> None:
    if not alerts:
        say("No alert is firing.")
    for alert in alerts:
        finding = alert.finding
        muted = f", muted by {alert.muted_by}" if alert.muted_by else ""
        lasted = span(round(max(time.time() - alert.since, 1)))
        say(f"{finding.name} on {finding.place} ({finding.severity}, for {lasted}{muted})")
        for text in (finding.summary, f"Evidence: {finding.evidence}", f"Fix: {finding.fix}"):
            say("  " + text.replace("\n", "\n    "))
