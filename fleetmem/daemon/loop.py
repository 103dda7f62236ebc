"""Takes passes until it is told to stop."""

import math
import os
import queue
import time
from collections.abc import Callable
from concurrent.futures import wait
from datetime import UTC, datetime
from enum import Enum, auto

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from fleetmem.background import described, in_background
from fleetmem.daemon.daemon import Daemon
from fleetmem.wording import counted, span


def watchdog_period() -> float | None:
    """How often to show a sign of life."""
    microseconds = os.environ.get("WATCHDOG_USEC", "")
    ours = os.environ.get("WATCHDOG_PID", str(os.getpid())) == str(os.getpid())
    return int(microseconds) / 3e6 if ours and microseconds.isdecimal() and int(microseconds) else None


def _notify_systemd(state: str) -> None:
    if os.environ.get("NOTIFY_SOCKET"):
        from sdnotify import SystemdNotifier

        # A new one each time, since it connects only once and systemd may rebind. It takes only ASCII.
        notifier = SystemdNotifier()
        if notifier.socket is not None:
            with notifier.socket:
                notifier.socket.settimeout(1)
                notifier.notify(state.encode("ascii", "replace").decode())


_LONGEST_PASS = 60.0  # beyond the interval; after it the watchdog is left to bite


class _Wake(Enum):
    STOP = auto()
    PASS = auto()
    LATE_ANSWER = auto()


class _DigestSlots(BaseTrigger):  # type: ignore[misc]
    """APScheduler's own cron trigger counts weekdays from Monday, and runs twice when the clocks go back."""

    def __init__(self, slot_after: Callable[[float], float]) -> None:
        self._slot_after = slot_after

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        slot = self._slot_after((previous or now).timestamp())
        return None if math.isinf(slot) else datetime.fromtimestamp(slot, UTC)


class Loop:
    """Passes follow the monotonic clock. Only the digests follow the wall clock, which may be set."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon
        self._wakes: queue.SimpleQueue[_Wake] = queue.SimpleQueue()  # safe to use from a signal handler
        self._watchdog = watchdog_period() or math.inf
        self._failure: str | None = None
        self._stopping = False
        daemon.on_late_answer = lambda: self._wakes.put(_Wake.LATE_ANSWER)

    def stop(self) -> None:
        self._stopping = True
        self._wakes.put(_Wake.STOP)

    def pass_now(self) -> None:
        self._wakes.put(_Wake.PASS)

    def run(self) -> None:
        timers = BackgroundScheduler(
            timezone=UTC, job_defaults={"misfire_grace_time": None, "coalesce": True}
        )
        timers.start()
        _notify_systemd("READY=1")
        try:
            self._take_passes(timers)
        finally:
            _notify_systemd("STOPPING=1")
            timers.shutdown(wait=False)

    def _take_passes(self, timers: BackgroundScheduler) -> None:
        daemon, next_pass, timed = self._daemon, time.monotonic(), None
        while not self._stopping:
            wakes = self._wait(min(next_pass - time.monotonic(), self._watchdog))
            started = time.monotonic()
            if _Wake.STOP in wakes:
                return
            if _Wake.PASS in wakes or started >= next_pass:
                self._step(daemon.take_pass)
                next_pass = started + daemon.interval
            elif _Wake.LATE_ANSWER in wakes:
                self._step(daemon.evaluate)
            if (recheck := daemon.recheck_in()) is not None:
                next_pass = min(next_pass, time.monotonic() + recheck)
            if timed is not daemon.inventory:
                timed = daemon.inventory
                trigger = _DigestSlots(daemon.next_digest_after)
                timers.add_job(self.pass_now, trigger, id="digest", replace_existing=True)
            # A controller whose passes fail is no more alive than one that hangs.
            _notify_systemd(("" if self._failure else "WATCHDOG=1\n") + f"STATUS={self._status()}")

    def _wait(self, seconds: float) -> set[_Wake]:
        try:
            wakes = {self._wakes.get(timeout=max(seconds, 0))}
        except queue.Empty:
            return set()
        if wakes == {_Wake.LATE_ANSWER}:  # hosts that were cut off together time out together: one message
            time.sleep(min(self._daemon.interval / 20, self._watchdog, 1.0))
        while not self._wakes.empty():
            wakes.add(self._wakes.get())
        return wakes

    def _step(self, step: Callable[[], object]) -> None:
        """Feeds the watchdog while a pass takes its fair time, so that WatchdogSec need not know the interval."""
        deadline = time.monotonic() + self._daemon.interval + _LONGEST_PASS
        running = in_background("pass", step)
        while not wait([running], min(self._watchdog, 1.0)).done:
            if self._stopping:
                return
            if time.monotonic() >= deadline:
                deadline += self._daemon.interval
                self._note(f"a pass has taken over {span(_LONGEST_PASS)} longer than the interval")
            elif not self._failure:
                _notify_systemd("WATCHDOG=1")
        error = running.exception()
        self._note(None if error is None else described(error))

    def _note(self, failure: str | None) -> None:
        self._daemon.note_failure(failure)  # first: the log may lie on the disk that is full
        if failure != self._failure:
            self._daemon.log(f"the pass failed: {failure}" if failure else "passes work again")
        self._failure = failure

    def _status(self) -> str:
        fleet_view = self._daemon.fleet_view
        if self._failure:
            return "the last pass failed"
        return f"watching {counted(len(fleet_view.hosts), 'host')}, {counted(len(fleet_view.alerts), 'alert')} firing"
