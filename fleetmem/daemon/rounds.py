"""Runs the scheduled windows beside the watching. A round lasts until no host is waiting for a window."""

import threading
from collections.abc import Callable, Mapping
from functools import partial

from fleetmem.background import described, in_background
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.transport.base import Progress
from fleetmem.daemon.state.state import ScheduledDigest, State
from fleetmem.errors import CouldNotTellError
from fleetmem.inventory.model import Host
from fleetmem.protocol.windows import WindowKind, WindowRecord

RunWindows = Callable[[Fleet, list[Host], WindowKind, Progress], Mapping[str, WindowRecord | Exception]]


class DigestRounds:
    def __init__(
        self,
        state: State,
        fleet: Callable[[], Fleet],
        run_windows: RunWindows,
        ping: Callable[[str], None],
        clock: Callable[[], float],
        log: Callable[[str], None],
    ) -> None:
        self._state, self._fleet, self._ping, self._clock, self._log = state, fleet, ping, clock, log
        self._run_windows = run_windows
        self._changed = threading.Condition()
        self._waiting: list[str] = []
        self._open: set[str] = set()
        self._running = self._failed = False

    def hosts(self) -> set[str]:
        """Those that wait for a window or have one open."""
        with self._changed:
            return {*self._waiting, *self._open}

    def start(self, hosts: list[str]) -> None:
        with self._changed:
            self._waiting += hosts
            self._changed.notify_all()
            if self._waiting and not self._running:
                self._running = True
                in_background("round", self._run_rounds)

    def wait(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._running)

    def _run_rounds(self) -> None:
        while True:
            self._failed = False
            self._ping("/start")
            self._open_windows()
            self._ping("/fail" if self._failed else "")
            with self._changed:
                if not self._waiting:
                    self._running = False
                    self._changed.notify_all()
                    return

    def _open_windows(self) -> None:
        with self._changed:
            while self._waiting or self._open:
                if self._waiting and len(self._open) < self._fleet().inventory.policies.digest.parallel:
                    name = self._waiting.pop(0)
                    self._open.add(name)
                    in_background(f"window {name}", partial(self._run_window, name))
                else:
                    self._changed.wait()

    def _run_window(self, name: str) -> None:
        try:
            self._digest(name)
        except Exception as error:  # noqa: BLE001 - the round goes on, and its heartbeat says that it failed
            self._failed = True
            self._log(f"{name}: the digest's result was not recorded: {described(error)}")
        finally:
            with self._changed:
                self._open.discard(name)
                self._changed.notify_all()

    def _digest(self, name: str) -> None:
        fleet, started = self._fleet(), self._clock()
        host = fleet.inventory.hosts.get(name)
        history = self._state.histories.get(name)
        # Its window may open long after it joined the round.
        is_stopped = history is not None and history.left_alone
        if host is None or not host.managed or name in self._state.pauses_at(started) or is_stopped:
            return
        result: WindowRecord | Exception
        try:
            result = self._run_windows(fleet, [host], WindowKind.DIGEST, self._log)[name]
        except Exception as error:  # noqa: BLE001 - it becomes the evidence of digest_failed
            result = error
        if isinstance(result, Exception):
            problem: str | None = described(result)
        else:
            problem = None if result.ok else result.reason or f"it ended as {result.outcome}"
        self._failed |= problem is not None
        self._log(f"{name}: scheduled window " + (f"failed: {problem}" if problem else "ended well"))
        # A host that dropped off keeps its claim, until `catch_up` runs out.
        if not isinstance(result, CouldNotTellError):
            turn = ScheduledDigest(at=started, ended=self._clock(), error=problem)
            self._state.digest_turns.put(turn, name)
