"""Turns one pass's notices into as few messages as will hold them."""

from collections.abc import Iterator, Sequence
from enum import StrEnum

from fleetmem.alerts.lifecycle import Notice, NoticeKind
from fleetmem.checks.alert_names import Severity
from fleetmem.protocol.wire import Wire
from fleetmem.wording import span

# ntfy refuses a body of over 4096 bytes. The rest is room for a footer and a note of lateness.
_BODY_BYTES = 3600
_FIELD_BYTES = 800
_TITLE_BYTES = 200
_LATE = 120.0
_TITLES = {NoticeKind.FIRING: "", NoticeKind.REMINDER: "Still firing: ", NoticeKind.RESOLVED: "Resolved: "}


class Priority(StrEnum):
    LOW = "low"
    NORMAL = "normal"
    HIGH = "high"


class Message(Wire):
    title: str
    body: str
    priority: Priority
    written_at: float

    def body_at(self, now: float) -> str:
        late = now - self.written_at
        return self.body if late < _LATE else f"{self.body}\n\nThis message was delayed by {span(late)}."


def compose(notices: Sequence[Notice], remind: float, now: float) -> list[Message]:
    messages = []
    for kind in NoticeKind:
        ranked = sorted((n for n in notices if n.kind is kind), key=lambda n: n.alert.finding.rank)
        footer = [] if kind is NoticeKind.RESOLVED else [f"Reminders follow every {span(remind)}."]
        for batch in _batches(ranked, now):
            body = "\n\n".join([*(_paragraph(notice, now) for notice in batch), *footer])
            title, priority = _title(batch), _priority(batch)
            messages.append(Message(title=title, body=body, priority=priority, written_at=now))
    return messages


def trial(now: float) -> Message:
    body = "This is a trial message from `fleetmem alerts test`. Nothing is wrong."
    return Message(title="fleetmem: trial message", body=body, priority=Priority.NORMAL, written_at=now)


def _batches(notices: Sequence[Notice], now: float) -> Iterator[list[Notice]]:
    batch: list[Notice] = []
    used = 0
    for notice in notices:
        needed = len(_paragraph(notice, now).encode()) + 2
        if batch and used + needed > _BODY_BYTES:
            yield batch
            batch, used = [], 0
        batch.append(notice)
        used += needed
    if batch:
        yield batch


def _paragraph(notice: Notice, now: float) -> str:
    finding, lasted = notice.alert.finding, span(round(now - notice.alert.since))
    head = _line(f"{finding.name} on {finding.place}", _TITLE_BYTES)
    if notice.kind is NoticeKind.RESOLVED:
        return f"{head} is resolved after {lasted}. It was: {_line(finding.summary)}"
    age = f", for {lasted}" if notice.kind is NoticeKind.REMINDER else ""
    return (
        f"{head} ({finding.severity}{age}): {_line(finding.summary)}\n"
        f"Evidence: {_line(finding.evidence)}\n"
        f"Fix: {_line(finding.fix)}"
    )


def _title(batch: Sequence[Notice]) -> str:
    findings = [notice.alert.finding for notice in batch]
    names = ", ".join(dict.fromkeys(finding.name for finding in findings))
    hosts = list(dict.fromkeys(host for finding in findings for host in finding.hosts))
    where = f"{len(hosts)} hosts" if len(hosts) > 3 else ", ".join(hosts) or "the fleet"
    return _line(f"{_TITLES[batch[0].kind]}{names} on {where}", _TITLE_BYTES)


def _priority(batch: Sequence[Notice]) -> Priority:
    if batch[0].kind is NoticeKind.RESOLVED:
        return Priority.LOW
    critical = any(notice.alert.finding.severity is Severity.CRITICAL for notice in batch)
    return Priority.HIGH if critical else Priority.NORMAL


def _line(text: str, limit: int = _FIELD_BYTES) -> str:
    """One line, so that a gateway's error cannot pose as another alert or as the fix."""
    encoded = " ".join("".join(c if c.isprintable() else " " for c in text).split()).encode()
    return encoded.decode() if len(encoded) <= limit else encoded[: limit - 3].decode(errors="ignore") + "..."
