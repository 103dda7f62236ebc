"""What the controller's state holds."""

import uuid
from collections.abc import Collection, Iterable
from pathlib import Path

from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.messages import Message
from fleetmem.alerts.past import Past
from fleetmem.alerts.silences import Silence
from fleetmem.protocol.wire import Wire
from fleetmem.watch.store import Shelf, Store

_ROLLOUTS_KEPT = 1000


class Alerts(Wire):
    alerts: tuple[Alert, ...] = ()


class LastPass(Wire):
    at: float
    interval: float


class Pause(Wire):
    until: float
    reason: str


class DigestTurn(Wire):
    """The last time that the schedule gave a host its turn."""

    at: float
    ended: float
    error: str | None = None  # why no window was opened, or what went wrong after it


class BaselineReset(Wire):
    at: float


class Letter(Wire):
    """A message in the outbox."""

    message: Message
    delivered_to: tuple[str, ...] = ()


class Rollout(Wire):
    host: str
    started: float
    ended: float
    outcome: str
    changes: tuple[str, ...]


class State(Store):
    def __init__(self, folder: Path, create: bool = True) -> None:
        super().__init__(folder, create)
        self.alerts = Shelf(self, "alerts", Alerts)
        self.posted = Shelf(self, "posted", Alerts)  # by Alertmanager
        self.last_pass = Shelf(self, "last_pass", LastPass)
        self.outbox = Shelf(self, "outbox", Letter)
        self.silences = Shelf(self, "silence", Silence)  # by id
        self.rollouts = Shelf(self, "rollout", Rollout)
        # By host:
        self.pasts = Shelf(self, "past", Past)
        self.pauses = Shelf(self, "pause", Pause)
        self.digest_turns = Shelf(self, "digest_turn", DigestTurn)
        self.baseline_resets = Shelf(self, "baseline_reset", BaselineReset)

    def all_alerts(self) -> tuple[Alert, ...]:
        return (self.alerts.get() or Alerts()).alerts

    def firing(self) -> list[Alert]:
        return [alert for alert in self.all_alerts() if alert.firing]

    def pauses_at(self, now: float) -> dict[str, Pause]:
        return {host: pause for host, pause in self.pauses.all().items() if pause.until > now}

    def silences_at(self, now: float) -> list[Silence]:
        return [silence for silence in self.silences.all().values() if silence.until > now]

    def forget_all_but(self, hosts: Collection[str], now: float) -> None:
        """Drops what belongs to hosts that have left the inventory, and what has run out."""
        for shelf in (self.pasts, self.digest_turns, self.baseline_resets):
            for host in set(shelf.names()) - set(hosts):
                shelf.remove(host)
        for lapsing in (self.pauses, self.silences):
            for key, record in lapsing.all().items():
                if record.until <= now:
                    lapsing.remove(key)


def record_rollout(
    state_folder: Path, host: str, started: float, ended: float, outcome: str, changes: Iterable[str]
) -> None:
    """Keeps an `apply` for `history`. Times are seconds since the epoch."""
    rollout = Rollout(host=host, started=started, ended=ended, outcome=outcome, changes=tuple(changes))
    with State(state_folder) as state, state.transaction():
        state.rollouts.put(rollout, uuid.uuid4().hex)
        state.rollouts.keep_newest(_ROLLOUTS_KEPT)
        if past := state.pasts.get(host):  # it may fall silent before a pass has seen it running
            state.pasts.put(past.model_copy(update={"left_alone": False}), host)
