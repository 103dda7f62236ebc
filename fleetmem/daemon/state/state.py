"""What the controller's state holds."""

import uuid
from collections.abc import Collection, Iterable
from pathlib import Path

from fleetmem.alerts.finding import Finding, Silence
from fleetmem.alerts.history import HostHistory
from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.messages import Message
from fleetmem.daemon.observe.spending import Spending
from fleetmem.daemon.state.store import Store, Table
from fleetmem.daemon.state.timeline import Timeline
from fleetmem.protocol.wire import Wire

_ROLLOUTS_KEPT = 1000


class Alerts(Wire):
    alerts: tuple[Alert, ...] = ()


class Unknowns(Wire):
    """What could not be checked at the last pass, each with when that began."""

    findings: tuple[Finding, ...] = ()


class LastPass(Wire):
    at: float
    interval: float


def stale_after(interval: float) -> float:
    """The age in seconds at which a pass no longer says how things stand."""
    return 3 * interval + 10


class Pause(Wire):
    until: float
    reason: str


class ScheduledDigest(Wire):
    """The last time that the schedule asked for a host's digest."""

    at: float
    ended: float
    error: str | None = None  # why no window was opened, or what went wrong after it


class DeepLookAttempt(Wire):
    """The last time that the controller asked a node for a deep look."""

    at: float
    previous: float | None  # the node's last one before it; while that stays, this one came to nothing
    repeats: int = 0  # how often one that went badly has been repeated
    error: str | None = None


class BaselineReset(Wire):
    at: float


class ProviderLoad(Wire):
    """The last time that Hermes's own interpreter was made to load an agent's provider."""

    at: float
    changed_at: float  # of the profile that it loaded
    provider: str
    available: bool
    error: str | None


class ProviderLoads(Wire):
    agents: dict[str, ProviderLoad] = {}


class OutboxMessage(Wire):
    message: Message
    delivered_to: tuple[str, ...] = ()


class Rollout(Wire):
    host: str
    started: float
    ended: float
    outcome: str
    changes: tuple[str, ...]


class Action(Wire):
    """Something that was done from the console. It holds no memory's text."""

    name: str
    subject: str
    hosts: tuple[str, ...]  # empty for the whole fleet
    by: str
    started: float
    ended: float | None = None
    ok: bool | None = None

    @property
    def outcome(self) -> str:
        return {True: "done", False: "failed", None: "not seen to end"}[self.ok]


class ConsoleAddress(Wire):
    url: str | None  # None under `run --no-page`


class Admission(Wire):
    """A sign-in link or a session, under the hash of its token."""

    until: float
    password: str | None = None  # a digest of the one that opened it, keyed by the token


class State(Store):
    def __init__(self, folder: Path, create: bool = True) -> None:
        super().__init__(folder, create)
        self.alerts = Table(self, "alerts", Alerts)
        self.posted = Table(self, "posted", Alerts)  # by Alertmanager
        self.unknowns = Table(self, "unknowns", Unknowns)
        self.last_pass = Table(self, "last_pass", LastPass)
        self.outbox = Table(self, "outbox", OutboxMessage)
        self.silences = Table(self, "silence", Silence)  # by id
        self.rollouts = Table(self, "rollout", Rollout)
        self.actions = Table(self, "action", Action)
        self.console = Table(self, "console", ConsoleAddress)
        self.links = Table(self, "link", Admission)
        self.sessions = Table(self, "session", Admission)
        self.timeline = Timeline(self)
        # By host:
        self.histories = Table(self, "past", HostHistory)
        self.spending = Table(self, "spending", Spending)  # it outlasts its host
        self.pauses = Table(self, "pause", Pause)
        self.digest_turns = Table(self, "digest_turn", ScheduledDigest)
        self.deep_looks = Table(self, "deep_look", DeepLookAttempt)
        self.provider_loads = Table(self, "provider_loads", ProviderLoads)
        self.baseline_resets = Table(self, "baseline_reset", BaselineReset)

    def all_alerts(self) -> tuple[Alert, ...]:
        return (self.alerts.get() or Alerts()).alerts

    def firing(self) -> list[Alert]:
        return [alert for alert in self.all_alerts() if alert.firing]

    def read_outgoing(self) -> None:
        """Raises if what waits to be sent is damaged. Only the sending reads it, and that could tell nobody."""
        self.outbox.all()
        self.posted.all()

    def pauses_at(self, now: float) -> dict[str, Pause]:
        return {host: pause for host, pause in self.pauses.all().items() if pause.until > now}

    def silences_at(self, now: float) -> list[Silence]:
        return [silence for silence in self.silences.all().values() if silence.until > now]

    def forget_all_but(self, hosts: Collection[str], now: float) -> None:
        """Drops what belongs to hosts that have left the inventory, and what has run out."""
        by_host = (
            self.histories,
            self.digest_turns,
            self.deep_looks,
            self.provider_loads,
            self.baseline_resets,
        )
        for table in by_host:
            for host in set(table.names()) - set(hosts):
                table.remove(host)
        for lapsing in (self.pauses, self.silences, self.links, self.sessions):
            for key, record in lapsing.all().items():
                if record.until <= now:
                    lapsing.remove(key)
        self.timeline.prune(now)


def record_rollout(
    state_folder: Path, host: str, started: float, ended: float, outcome: str, changes: Iterable[str]
) -> None:
    """Keeps an `apply` for `history`. Times are seconds since the epoch."""
    rollout = Rollout(host=host, started=started, ended=ended, outcome=outcome, changes=tuple(changes))
    with State(state_folder) as state, state.transaction():
        state.rollouts.put(rollout, uuid.uuid4().hex)
        state.rollouts.keep_newest(_ROLLOUTS_KEPT)
        if history := state.histories.get(host):  # it may fall silent before a pass has seen it running
            state.histories.put(history.model_copy(update={"left_alone": False}), host)
