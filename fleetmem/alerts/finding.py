"""A finding is one thing that is wrong at this moment. A blind spot or a silence may cover it."""

from typing import NamedTuple

from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.protocol.wire import Wire

REFUSED = "refused"  # the subject of a backlog so bad that the gate turns writes away


class Key(NamedTuple):
    """What makes two findings the same alert."""

    name: AlertName
    host: str | None
    agent: str | None
    subject: str


class Finding(Wire):
    name: AlertName
    severity: Severity
    host: str | None = None  # None for what the hosts share: a gateway, Vault, the inventory
    agent: str | None = None
    subject: str = ""  # tells findings of one name apart: the check, or the gateway
    affects: tuple[str, ...] = ()  # the hosts that suffer from a shared finding
    summary: str
    evidence: str
    fix: str
    certain: bool = False  # a recorded fact, which a recheck cannot take back
    began: float | None = None  # when it is known to have held since
    excuse: str | None = None  # why it is expected for now, such as an open window

    @property
    def key(self) -> Key:
        return Key(self.name, self.host, self.agent, self.subject)

    @property
    def hosts(self) -> tuple[str, ...]:
        return self.affects if self.host is None else (self.host,)

    @property
    def place(self) -> str:
        hosts = ", ".join(self.hosts) or "the fleet"
        return hosts if self.agent is None else f"{hosts}/{self.agent}"

    @property
    def rank(self) -> tuple[bool, int, str, str]:
        """Sorts the gravest first."""
        return self.severity is Severity.WARNING, list(AlertName).index(self.name), self.place, self.subject


class BlindSpot(NamedTuple):
    """What a pass could not judge. Alerts in it neither fire nor resolve, since unknown is not healthy."""

    host: str | None
    name: AlertName | None = None  # None for every name
    subject: str | None = None

    def covers(self, finding: Finding) -> bool:
        return (
            self.host == finding.host
            and self.name in (None, finding.name)
            and self.subject in (None, finding.subject)
        )


class Silence(Wire):
    id: str
    name: AlertName | None  # None for every alert
    hosts: tuple[str, ...] = ()  # empty for everywhere
    until: float
    reason: str

    def covers(self, finding: Finding, now: float) -> bool:
        if now >= self.until or self.name not in (None, finding.name):
            return False
        if not self.hosts:
            return True
        # A shared fault still matters to the hosts that nobody silenced.
        return bool(finding.hosts) and set(finding.hosts) <= set(self.hosts)
