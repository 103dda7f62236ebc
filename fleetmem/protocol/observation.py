"""What was observed of a host, whether or not a node answered."""

from fleetmem.protocol.report import ModelSeen, NodeReport
from fleetmem.protocol.spec import Applied, HostSpec
from fleetmem.protocol.wire import Wire


class Process(Wire):
    pid: int | None  # None for another user's process
    command: str

    def __str__(self) -> str:
        return self.command if self.pid is None else f"pid {self.pid} ({self.command})"


class Launch(Wire):
    """How a node was last started."""

    release: str  # empty if that start was never seen to succeed
    version: str
    python: str
    supervisor: str
    port: int


class ServiceFacts(Wire):
    """A node's units, as their files and systemd show them."""

    unit: str
    user: str | None  # None for a system unit
    lingers: bool
    drift: tuple[str, ...] = ()
    crashes: tuple[str, ...] = ()  # systemd's result for each of the last ten minutes
    state: str | None = None
    socket_state: str | None = None
    error: str | None = None  # why systemd could not be asked

    @property
    def is_active(self) -> bool:
        return self.state == self.socket_state == "active"


class RollbackPoint(Wire):
    """What a host was before the `apply` that is under way, or was interrupted."""

    applied: Applied
    launch: Launch | None
    sound: tuple[str, ...]  # the checks that the change may not break
    llm_seen: ModelSeen | None = None
    embedder_seen: ModelSeen | None = None


class LostRoot(Wire):
    """The host shows no trace of a node, and the controller knows that it had one."""

    evidence: str
    fix: str
    bank_is_lost: bool = True  # False when the bank lies outside the root, and is still there


class Observation(Wire):
    host: str
    unreachable: str | None = None  # why the host, or its node, could not be asked
    installation: Applied | None = None  # None before the first `apply`
    downed: bool = False  # stopped by `down`, until the next `apply`
    report: NodeReport | None = None  # None when no node runs
    port_holder: Process | None = None
    launch: Launch | None = None
    service: ServiceFacts | None = None  # None for a node without units
    rollback_point: RollbackPoint | None = None
    lost: LostRoot | None = None

    @property
    def applied(self) -> HostSpec | None:
        return self.installation.spec if self.installation else None
