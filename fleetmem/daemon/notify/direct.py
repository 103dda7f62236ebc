"""What is sent without the outbox: `alerts test`, and `controller_failing`, whose cause may be the state."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fleetmem.alerts import notifiers
from fleetmem.alerts.lifecycle import Alert, Notice, NoticeKind
from fleetmem.alerts.messages import compose, trial
from fleetmem.alerts.rules.fleet import controller_failing
from fleetmem.background import described
from fleetmem.daemon.observe.secrets import SecretCache
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.host.system.secrets import runtime_folder
from fleetmem.inventory.model import Inventory
from fleetmem.secrets.resolver import SecretResolver

_Send = Callable[[str, Notice, float, float], None]


class FailureAlert:
    """systemd restarts a failing controller again and again, and that must not repeat the message.

    So an empty file on tmpfs stands for each destination that was told, and its time for when.
    """

    def __init__(
        self,
        state_folder: Path,
        inventory: Callable[[], Inventory],
        secrets: SecretCache,
        clock: Callable[[], float],
        log: Callable[[str], None],
    ) -> None:
        self._state_folder, self._inventory, self._secrets = state_folder.resolve(), inventory, secrets
        self._clock, self._log = clock, log
        self._told: dict[str, float] = {}
        self._unsent: dict[str, str] = {}
        self._folder = runtime_folder() or self._state_folder
        self.alert: Alert | None = None

    def fire(self, reason: str) -> None:
        now, remind = self._clock(), self._inventory().policies.alerts.remind.total_seconds()
        finding = controller_failing(self._secrets.hide(reason))
        self.alert = Alert(finding=finding, since=self.alert.since if self.alert else now, firing=True)
        for given, send in self._destinations():
            told = self._told_at(given)
            if told is not None and abs(now - told) < remind:
                continue
            kind = NoticeKind.FIRING if told is None else NoticeKind.REMINDER
            self._tell(given, send, Notice(kind, self.alert))

    def resolve(self) -> None:
        for given, send in self._destinations():
            if (told := self._told_at(given)) is not None:
                alert = self.alert or Alert(finding=controller_failing(""), since=told)
                self._tell(given, send, Notice(NoticeKind.RESOLVED, alert))
        self.alert = None

    def _destinations(self) -> Iterator[tuple[str, _Send]]:
        inventory = self._inventory()
        yield from ((given, _notify) for given in inventory.notify)
        yield from ((given, _post) for given in inventory.policies.alerts.alertmanager)

    def _tell(self, given: str, send: _Send, notice: Notice) -> None:
        now, marker = self._clock(), self._marker(given)
        remind = self._inventory().policies.alerts.remind.total_seconds()
        try:
            send(self._secrets.url(given), notice, remind, now)
            if notice.kind is NoticeKind.RESOLVED:
                self._told.pop(given, None)
                marker.unlink(missing_ok=True)
            else:
                self._told[given] = now
                marker.touch(mode=0o600)
                os.utime(marker, (now, now))
        except Exception as error:  # noqa: BLE001 - it is logged, and tried again after the next pass
            why = self._secrets.hide(described(error))
            if self._unsent.get(given) != why:
                self._unsent[given] = why
                self._log(f"cannot send controller_failing: {why}")

    def _told_at(self, given: str) -> float | None:
        marker = self._marker(given)
        return self._told.get(given) or (marker.stat().st_mtime if os.path.exists(marker) else None)

    def _marker(self, given: str) -> Path:
        name = hashlib.sha256(bytes(self._state_folder) + b"\0" + given.encode()).hexdigest()[:16]
        return self._folder / f"controller-failing-{name}"


def _notify(url: str, notice: Notice, remind: float, now: float) -> None:
    for message in compose([notice], remind, now):
        notifiers.send(url, message, now)


def _post(url: str, notice: Notice, remind: float, now: float) -> None:
    firing = [] if notice.kind is NoticeKind.RESOLVED else [notice.alert]
    notifiers.post(url, firing, [notice.alert], now, 2 * remind)


def send_test_message(inventory: Inventory) -> dict[str, str | None]:
    """For each destination as the inventory names it, None or what went wrong."""
    now, secrets = time.time(), SecretCache(SecretResolver(inventory.vault, inventory.path.parent).resolve)
    message = trial(now)
    alertmanagers = inventory.policies.alerts.alertmanager
    results: dict[str, str | None] = dict.fromkeys((*inventory.notify, *alertmanagers))
    if not results:
        raise BadInputError(f"{inventory.path}: there is nowhere to send to. List a URL under `notify`.")
    for given in results:
        try:
            if given in alertmanagers:
                notifiers.post_trial(secrets.url(given), message)
            else:
                notifiers.send(secrets.url(given), message, now)
        except FleetmemError as error:
            results[given] = str(error)
    return results
