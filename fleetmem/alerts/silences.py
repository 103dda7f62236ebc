"""A silence keeps matching alerts out of the messages for a while."""

from fleetmem.alerts.finding import AlertName, Finding
from fleetmem.protocol.wire import Wire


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
