"""An alert's life: pending, firing, announced, reminded of, resolved."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from fleetmem.alerts.finding import REFUSED, BlindSpot, Finding, Key, Silence
from fleetmem.checks.alert_names import AlertName as Name
from fleetmem.checks.alert_names import Severity
from fleetmem.protocol.wire import Wire

_OVERDUE = {Name.DIGEST_OVERDUE, Name.BACKUP_OVERDUE}
_STALLED = {Name.WRITES_BACKLOG, Name.RECALL_FAILING, Name.DIGEST_FAILED, *_OVERDUE}
EFFECTS: dict[Name, set[Name]] = {
    Name.HOST_DOWN: set(Name) - {Name.HOST_DOWN},
    Name.VAULT_DOWN: {Name.SECRETS_MISSING},
    Name.SECRETS_MISSING: _STALLED,
    Name.GATEWAY_DOWN: _STALLED,
    Name.SIDECAR_DOWN: _STALLED,
    Name.DIGEST_FAILED: {Name.DIGEST_OVERDUE},
    Name.DIGEST_OVERDUE: {Name.BACKUP_OVERDUE},
}


class Alert(Wire):
    finding: Finding
    since: float
    firing: bool = False  # False while it waits for a recheck
    clear_since: float | None = None  # its rule has stopped holding, and that waits for a recheck
    announced: Severity | None = None  # the gravest that the user was told
    announced_at: float = 0.0
    muted_by: str | None = None


class NoticeKind(StrEnum):
    FIRING = "firing"
    REMINDER = "reminder"
    RESOLVED = "resolved"


@dataclass(frozen=True)
class Notice:
    kind: NoticeKind
    alert: Alert


@dataclass(frozen=True)
class NotificationPolicy:
    debounce: float
    remind: float


def advance(
    alerts: Iterable[Alert],
    findings: Iterable[Finding],
    blind_spots: Sequence[BlindSpot],
    silences: Sequence[Silence],
    notification: NotificationPolicy,
    now: float,
) -> tuple[list[Alert], list[Notice]]:
    """The alerts after one pass, and what to tell the user."""
    found = {finding.key: finding for finding in findings}
    live: list[Alert] = []
    unseen: set[Key] = set()  # nothing is said of these, since it may no longer be true
    notices: list[Notice] = []
    for alert in alerts:
        alert = _not_after(alert, now)
        if finding := found.pop(alert.finding.key, None):
            live.append(_confirmed(alert, finding, notification, now))
        elif any(spot.covers(alert.finding) for spot in blind_spots):
            live.append(alert)
            unseen.add(alert.finding.key)
        elif alert.firing:
            clear_since = now if alert.clear_since is None else alert.clear_since
            if now - clear_since < notification.debounce:
                live.append(alert.model_copy(update={"clear_since": clear_since}))
            elif alert.announced:  # whatever mutes it now: the user was told, and is waiting
                notices.append(Notice(NoticeKind.RESOLVED, alert))
    for finding in found.values():
        since = now if finding.began is None else min(finding.began, now)
        live.append(_confirmed(Alert(finding=finding, since=since), finding, notification, now))

    causes = [alert.finding for alert in live if alert.finding.name in EFFECTS]
    after = []
    for alert in sorted(live, key=lambda alert: alert.finding.rank):
        alert = alert.model_copy(update={"muted_by": _muted_by(alert.finding, causes, silences, now)})
        if alert.finding.key not in unseen and (kind := _owed(alert, notification, now)):
            told = Severity.CRITICAL if alert.announced is Severity.CRITICAL else alert.finding.severity
            alert = alert.model_copy(update={"announced": told, "announced_at": now})
            notices.append(Notice(kind, alert))
        after.append(alert)
    return after, notices


def recheck_at(alerts: Iterable[Alert], notification: NotificationPolicy, now: float) -> float | None:
    """When the first alert that waits could fire or resolve, so that it need not wait a whole interval."""
    waiting = (alert.clear_since if alert.firing else alert.since for alert in alerts)
    moments = (start + notification.debounce for start in waiting if start is not None)
    return min((moment for moment in moments if moment > now), default=None)


def _not_after(alert: Alert, now: float) -> Alert:
    """A clock that was set back must not leave an alert waiting for the future."""
    moments = {"since": alert.since, "clear_since": alert.clear_since, "announced_at": alert.announced_at}
    ahead = {field: now for field, moment in moments.items() if moment is not None and moment > now}
    return alert.model_copy(update=ahead) if ahead else alert


def _confirmed(alert: Alert, finding: Finding, notification: NotificationPolicy, now: float) -> Alert:
    firing = alert.firing or finding.certain or now - alert.since >= notification.debounce
    return alert.model_copy(update={"finding": finding, "firing": firing, "clear_since": None})


def _muted_by(
    finding: Finding, causes: Sequence[Finding], silences: Sequence[Silence], now: float
) -> str | None:
    for cause in causes:
        # An outage only delays writes. Losing them is news, whatever began it.
        if finding.subject == REFUSED and cause.name is not Name.HOST_DOWN:
            continue
        # A missing secret stalls nothing while the node still holds the one that it was given.
        if cause.name is Name.SECRETS_MISSING and cause.severity is Severity.WARNING:
            continue
        if finding.name in EFFECTS[cause.name] and finding.host in cause.hosts:
            return cause.name.value
    silence = next((silence for silence in silences if silence.covers(finding, now)), None)
    return finding.excuse if silence is None else f"silence {silence.id}"


def _owed(alert: Alert, notification: NotificationPolicy, now: float) -> NoticeKind | None:
    if not alert.firing or alert.muted_by or alert.clear_since is not None:
        return None
    worsened = alert.announced is Severity.WARNING and alert.finding.severity is Severity.CRITICAL
    if alert.announced is None or worsened:
        return NoticeKind.FIRING
    return NoticeKind.REMINDER if now - alert.announced_at >= notification.remind else None
