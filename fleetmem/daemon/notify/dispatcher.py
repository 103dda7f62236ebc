"""Sends messages, Alertmanager's alerts and heartbeats.

Messages wait in the outbox until every notifier has them, across restarts and outages.
"""

import hashlib
import threading
import uuid
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from urllib.parse import urlsplit

from fleetmem.alerts import notifiers
from fleetmem.alerts.messages import Message
from fleetmem.alerts.notifiers import request
from fleetmem.background import described, in_background
from fleetmem.daemon.observe.secrets import SecretCache
from fleetmem.daemon.state.state import Alerts, OutboxMessage, State
from fleetmem.inventory.model import Inventory

OUTBOX_SIZE = 500
_SHORTEST_LEASE = 3600.0  # how long Alertmanager keeps an alert that a stopped controller does not renew


def enqueue(state: State, messages: Iterable[Message]) -> int:
    """Returns how many of the oldest had to make room."""
    for message in messages:
        state.outbox.put(OutboxMessage(message=message), uuid.uuid4().hex)
    return state.outbox.keep_newest(OUTBOX_SIZE)


def deliver(state: State, destination: str, send: Callable[[Message], None]) -> None:
    """In order, stopping at the first failure, so that a resolve never overtakes its alert."""
    mark = _fingerprint(destination)
    for key, entry in state.outbox.all().items():
        if mark not in entry.delivered_to:
            send(entry.message)
            with state.transaction():
                if current := state.outbox.get(key):
                    marks = (*current.delivered_to, mark)
                    state.outbox.put(OutboxMessage(message=current.message, delivered_to=marks), key)


def drop_delivered(state: State, destinations: Sequence[str]) -> int:
    """Drops what all of today's destinations have, so a mended URL gets what the wrong one missed.

    Returns how many still wait.
    """
    marks = {_fingerprint(destination) for destination in destinations}
    entries = state.outbox.all()
    done = [key for key, entry in entries.items() if marks <= set(entry.delivered_to)]
    for key in done:
        state.outbox.remove(key)
    return len(entries) - len(done)


def _fingerprint(destination: str) -> str:
    return hashlib.sha256(destination.encode()).hexdigest()[:16]


class Dispatcher:
    """Sends from a thread of its own, so that a notifier that hangs does not stop the watching."""

    def __init__(
        self,
        state: State,
        secrets: SecretCache,
        inventory: Callable[[], Inventory],
        clock: Callable[[], float],
        log: Callable[[str], None],
    ) -> None:
        self._state, self._secrets, self._inventory = state, secrets, inventory
        self._clock, self._log = clock, log
        self._changed = threading.Condition()
        self._wanted = self._heartbeat = self._busy = False
        self._problems: dict[str, str] = {}

    @property
    def problems(self) -> list[str]:
        return [f"{what}: {why}" for what, why in sorted(self._problems.copy().items())]

    def send_soon(self, good_pass: bool) -> None:
        with self._changed:
            self._wanted, self._heartbeat = True, self._heartbeat or good_pass
            if not self._busy:
                self._busy = True
                in_background("dispatch", self._work)

    def wait(self, timeout: float | None = None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._busy, timeout)

    def forget_problems(self) -> None:
        """After a reload they may name what is gone. Those that remain come back with the next try."""
        self._problems.clear()

    def ping_digest(self, suffix: str) -> None:
        if given := self._inventory().policies.alerts.heartbeat.digest:
            self._attempt("heartbeat.digest", partial(self._ping, given, suffix))

    def _work(self) -> None:
        while True:
            with self._changed:
                if not self._wanted:
                    self._busy = False
                    self._changed.notify_all()
                    return
                heartbeat, self._wanted, self._heartbeat = self._heartbeat, False, False
            self._attempt("the outbox", partial(self._send_all, heartbeat))

    def _send_all(self, heartbeat: bool) -> None:
        inventory = self._inventory()
        policy = inventory.policies.alerts
        jobs = {f"notify[{n}]": partial(self._notify, given) for n, given in enumerate(inventory.notify)}
        lease = max(4 * policy.interval.total_seconds(), _SHORTEST_LEASE)
        jobs |= {
            f"alertmanager[{n}]": partial(self._post, given, lease)
            for n, given in enumerate(policy.alertmanager)
        }
        attempts = [in_background(what, partial(self._attempt, what, job)) for what, job in jobs.items()]
        sent = [attempt.result() for attempt in attempts]
        waiting = drop_delivered(self._state, inventory.notify)
        # When alerts cannot get out, a missing heartbeat is the only way left to say so.
        if heartbeat and all(sent) and not waiting and policy.heartbeat.watch:
            self._attempt("heartbeat.watch", partial(self._ping, policy.heartbeat.watch, ""))

    def _notify(self, given: str) -> None:
        url = self._secrets.url(given)  # also with nothing to send, to have it before Vault is sealed
        notifiers.check(url)
        deliver(self._state, given, lambda message: notifiers.send(url, message, self._clock()))

    def _post(self, given: str, lease: float) -> None:
        firing = notifiers.shown(self._state.all_alerts())
        before = self._state.posted.get(given) or Alerts()
        notifiers.post(self._secrets.url(given), firing, list(before.alerts), self._clock(), lease)
        self._state.posted.put(Alerts(alerts=tuple(firing)), given)

    def _ping(self, given: str, suffix: str) -> None:
        url = urlsplit(self._secrets.url(given))
        request("GET", url._replace(path=url.path.rstrip("/") + suffix if suffix else url.path).geturl())

    def _attempt(self, what: str, job: Callable[[], None]) -> bool:
        try:
            job()
        except Exception as error:  # noqa: BLE001 - it is logged, shown on the page, and tried again
            why = self._secrets.hide(described(error))
            if self._problems.get(what) != why:
                self._log(f"cannot send to {what}: {why}")
            self._problems[what] = why
            return False
        if self._problems.pop(what, None):
            self._log(f"{what} works again")
        return True
