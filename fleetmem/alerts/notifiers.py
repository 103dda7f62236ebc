"""Sends a message to an Apprise URL, or a request to a plain one. A URL is a secret, so no error repeats it."""

import logging
import threading
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING
from urllib.parse import parse_qs

from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.messages import Message, Priority
from fleetmem.errors import FleetmemError
from fleetmem.inventory.notify import check_ntfy_url
from fleetmem.secrets.trust import trust_system_authorities

if TYPE_CHECKING:
    from apprise import Apprise

_LOADING = threading.Lock()  # Apprise imports its plugins at the first URL
_TYPES = {Priority.LOW: "success", Priority.NORMAL: "warning", Priority.HIGH: "failure"}
_NTFY = {Priority.LOW: "low", Priority.NORMAL: "default", Priority.HIGH: "high"}
_COMMON = {Priority.LOW: "low", Priority.NORMAL: "normal", Priority.HIGH: "high"}
# Apprise's message type sets only an icon; a priority is a parameter of the services that have one.
_PRIORITIES = {"ntfy": _NTFY, "ntfys": _NTFY, "gotify": _COMMON, "gotifys": _COMMON, "pover": _COMMON}


class UndeliveredError(FleetmemError):
    """A notifier, an Alertmanager or a heartbeat did not take what it was sent."""


def addressed(url: str, priority: Priority) -> str:
    """The URL with this message's priority. What the user set in it stands."""
    scheme, query = url.partition("://")[0].lower(), url.partition("?")[2]
    wanted = {"priority": _PRIORITIES[scheme][priority]} if scheme in _PRIORITIES else {}
    if scheme.startswith("ntfy"):
        wanted["image"] = "no"  # or each message makes the phone fetch an icon from a public host
    given = parse_qs(query)
    added = "&".join(f"{key}={value}" for key, value in wanted.items() if key not in given)
    return f"{url}{'&' if '?' in url else '?'}{added}" if added else url


@lru_cache(maxsize=32)
def check(url: str) -> None:
    """So that a bad URL comes to light before the night on which it is needed."""
    _notifier(url)


def send(url: str, message: Message, now: float) -> None:
    from apprise import NotifyFormat, NotifyType

    sent = _notifier(addressed(url, message.priority)).notify(
        title=message.title,
        body=message.body_at(now),
        notify_type=NotifyType(_TYPES[message.priority]),
        body_format=NotifyFormat.TEXT,  # so that a service that takes HTML gets it escaped
    )
    if not sent:
        raise UndeliveredError(f"the {url.partition('://')[0]} service could not be reached, or refused it")


def _notifier(url: str) -> "Apprise":
    from apprise import Apprise

    trust_system_authorities()
    logging.getLogger("apprise").propagate = False  # its warnings quote URLs and replies
    try:
        check_ntfy_url(url)  # one that came from a secret was not seen by `validate`
    except ValueError as error:
        raise UndeliveredError(str(error)) from None
    notifier = Apprise()
    with _LOADING:
        if not notifier.add(url):
            raise UndeliveredError("Apprise does not understand the URL")
    return notifier


_TIMEOUT = 5.0


def request(method: str, url: str, payload: object = None) -> None:
    import requests

    trust_system_authorities()
    try:
        with requests.request(method, url, json=payload, timeout=_TIMEOUT, stream=True) as reply:
            status = reply.status_code
    except (requests.RequestException, ValueError) as error:
        raise UndeliveredError(f"no answer ({type(error).__name__})") from None  # its text holds the URL
    if status >= 300:
        raise UndeliveredError(f"it answered {status}")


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
