"""What one look at a host found, whether or not a node answered."""

from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import Applied, HostSpec
from fleetmem.protocol.wire import Wire


class Process(Wire):
    pid: int | None  # None for another user's process
    command: str

    def __str__(self) -> str:
        return self.command if self.pid is None else f"pid {self.pid} ({self.command})"


class Observation(Wire):
    host: str
    unreachable: str | None = None  # why the host, or its node, could not be asked
    installation: Applied | None = None  # None before the first `apply`
    downed: bool = False  # stopped by `down`, until the next `apply`
    report: NodeReport | None = None  # None when no node runs
    port_holder: Process | None = None

    @property
    def applied(self) -> HostSpec | None:
        return self.installation.spec if self.installation else None
