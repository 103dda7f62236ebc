"""All that the controller sends out: messages, Alertmanager's alerts and heartbeats."""

import threading
from collections.abc import Callable
from functools import partial
from urllib.parse import urlsplit

from fleetmem.alerts import alertmanager, notifiers
from fleetmem.alerts.http import request
from fleetmem.daemon.background import described, in_background
from fleetmem.daemon.notify import outbox
from fleetmem.daemon.observe.secrets import SecretCache
from fleetmem.daemon.state.state import Alerts, State
from fleetmem.inventory.model import Inventory

_SHORTEST_LEASE = 3600.0  # how long Alertmanager keeps an alert that a stopped controller does not renew


class Dispatcher:
    """Sends from a thread of its own, so that a notifier that hangs does not stop the watching."""

    def __init__(
        self,
        state: State,
        keyring: SecretCache,
        inventory: Callable[[], Inventory],
        clock: Callable[[], float],
        log: Callable[[str], None],
    ) -> None:
        self._state, self._keyring, self._inventory = state, keyring, inventory
        self._clock, self._log = clock, log
        self._changed = threading.Condition()
        self._wanted = self._beat = self._busy = False
        self._problems: dict[str, str] = {}

    @property
    def problems(self) -> list[str]:
        return [f"{what}: {why}" for what, why in sorted(self._problems.copy().items())]

    def send_soon(self, good_pass: bool) -> None:
        with self._changed:
            self._wanted, self._beat = True, self._beat or good_pass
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
                beat, self._wanted, self._beat = self._beat, False, False
            self._attempt("the outbox", partial(self._send_all, beat))

    def _send_all(self, beat: bool) -> None:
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
        waiting = outbox.sweep(self._state, inventory.notify)
        # When alerts cannot get out, a missing heartbeat is the only way left to say so.
        if beat and all(sent) and not waiting and policy.heartbeat.watch:
            self._attempt("heartbeat.watch", partial(self._ping, policy.heartbeat.watch, ""))

    def _notify(self, given: str) -> None:
        url = self._keyring.url(given)  # also with nothing to send, to have it before Vault is sealed
        notifiers.check(url)
        outbox.deliver(self._state, given, lambda message: notifiers.send(url, message, self._clock()))

    def _post(self, given: str, lease: float) -> None:
        firing = alertmanager.shown(self._state.all_alerts())
        before = self._state.posted.get(given) or Alerts()
        alertmanager.post(self._keyring.url(given), firing, list(before.alerts), self._clock(), lease)
        self._state.posted.put(Alerts(alerts=tuple(firing)), given)

    def _ping(self, given: str, suffix: str) -> None:
        url = urlsplit(self._keyring.url(given))
        request("GET", url._replace(path=url.path.rstrip("/") + suffix if suffix else url.path).geturl())

    def _attempt(self, what: str, job: Callable[[], None]) -> bool:
        try:
            job()
        except Exception as error:  # noqa: BLE001 - it is logged, shown on the page, and tried again
            why = self._keyring.hide(described(error))
            if self._problems.get(what) != why:
                self._log(f"cannot send to {what}: {why}")
            self._problems[what] = why
            return False
        if self._problems.pop(what, None):
            self._log(f"{what} works again")
        return True
