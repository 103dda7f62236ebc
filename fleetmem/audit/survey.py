"""A survey of a host's hand-started sidecars, and the call that takes it."""

from enum import StrEnum

from fleetmem.controller.transport.base import LocalTransport, Transport, remote
from fleetmem.protocol.observation import Process
from fleetmem.protocol.wire import Wire

DEFAULT_AGENT = "default_agent"
_TIMEOUT = 120


class OwnerKind(StrEnum):
    SYSTEMD = "systemd"
    CRON = "cron"
    PROCESS = "process"


class ScheduledJob(Wire):
    """A cron line, a timer or a job of Hermes's."""

    name: str
    starts: bool
    digests: bool
    calls_added_route: bool = False  # one that was patched into the stock server


class ProcessOwner(Process):
    """What keeps a process running. `stop` holds the commands that end it for good, in order."""

    kind: OwnerKind
    name: str
    stop: tuple[str, ...]
    jobs: tuple[ScheduledJob, ...] = ()

    @property
    def notes_on_added_routes(self) -> list[str]:
        return [
            f"{job.name} calls a {'digest ' if job.digests else ''}route that was patched into the sidecar, "
            "and that fleetmem does not serve."
            + (" Stop it: `fleetmem run` digests each night." if job.digests else "")
            for job in self.jobs
            if job.calls_added_route
        ]


class Variables(Wire):
    values: dict[str, str] = {}
    withheld: dict[str, int] = {}  # Secrets: equal numbers for equal values, and 0 for an empty one.
    trimmed: tuple[str, ...] = ()  # URLs that are shown without their credentials or query.
    headers: dict[str, dict[str, str | None]] = {}  # By *_EXTRA_HEADERS variable. None for a withheld value.
    network: tuple[str, ...] = ()  # The names of the proxy and CA variables that are set.


class Searches(Wire):
    """Those of this process, on the last day on which it logged any. The runs are counted back from the last."""

    count: int = 0
    failed_in_a_row: int = 0
    empty_in_a_row: int = 0
    failed_at: float | None = None


class MainLog(Wire):
    """The settings are those logged at this process's start, if those lines are still there."""

    mode: str | None = None
    embedder: str | None = None
    vector_store: str | None = None
    collection: str | None = None
    graph_store: str | None = None
    locked_out_at: float | None = None
    old_graph_at: float | None = None
    searches: Searches = Searches()
    is_open: bool = True


class Ids(Wire):
    user_id: str
    agent_id: str

    @property
    def ids(self) -> tuple[str, str]:
        return self.user_id, self.agent_id

    @property
    def label(self) -> str:
        return f"{self.user_id}/{self.agent_id}"


class Namespace(Ids):
    memories: int
    undigested: int = 0
    raw: int = 0


class FoundCollection(Wire):
    name: str
    dims: int | None
    namespaces: tuple[Namespace, ...] = ()


class Census(Wire):
    collections: tuple[FoundCollection, ...] = ()
    error: str | None = None


class LossKind(StrEnum):
    CAPPED = "capped"
    FAILED = "failed"


class Loss(Ids):
    kind: LossKind
    at: float


class Digest(Ids):
    at: float
    failed: bool = False


class Pipeline(Wire):
    since: float | None = None
    writes: int = 0
    losses: tuple[Loss, ...] = ()
    digests: tuple[Digest, ...] = ()  # The last of each namespace.
    embedded_dims: int | None = None
    embedded_at: float | None = None
    error: str | None = None


class Sidecar(Process):
    port: int
    owner: str
    started_at: float
    address: str | None = None
    version: str | None = None
    silence: str | None = None  # Why it counts as not answering.
    python: str | None = None
    is_stock_server: bool = True  # Else a launcher may have changed settings where they cannot be seen.
    dotenv: str | None = None
    dotenv_changed: bool = False
    variables: Variables
    cap_override: int | None = None
    data_dir: str
    stray_stores: tuple[str, ...] = ()
    log: MainLog = MainLog()
    census: Census
    has_graph_file: bool = False
    graph_open: bool = False
    graph_dims: int | None = None
    pipeline: Pipeline
    supervisor: ProcessOwner


class Unseen(Process):
    """A sidecar that runs, but could not be examined."""

    port: int
    obstacle: str


class HermesProfile(Wire):
    name: str
    home: str
    error: str | None = None
    provider: str | None = None
    memory_char_limit: int | None = None
    multiplexes: bool = False
    has_plugin: bool = False
    user_id: str | None = None
    agent_id: str = "hermes"
    mode: str | None = None
    writes_each_turn: bool = False
    port: int | None = None  # None if its sidecar is on another machine.


class Survey(Wire):
    machine: str
    login: str
    has_systemd: bool
    now: float  # By the host's clock, as all the other times.
    sidecars: tuple[Sidecar, ...] = ()
    unseen: tuple[Unseen, ...] = ()
    profiles: tuple[HermesProfile, ...] = ()
    port_holder: Process | None = None
    graph_holder: Process | None = None

    def profiles_of(self, sidecar: Sidecar) -> tuple[HermesProfile, ...]:
        return tuple(p for p in self.profiles if p.provider == "hy-memory" and p.port == sidecar.port)


def transport_to(target: str | None) -> Transport:
    if target is None:
        return LocalTransport()
    from fleetmem.controller.transport.ssh import SshTransport

    return SshTransport(target)


def take_survey(transport: Transport, port: int | None, data_dir: str | None = None) -> Survey:
    from fleetmem.host.audit.survey import survey

    return Survey.model_validate(remote(transport, survey, _TIMEOUT)(port, data_dir))
