"""Delivers the journal: each user's writes in order, and users side by side."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from fleetmem.node import backoff
from fleetmem.node.delivery import Delivered, Delivery
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.entries import Entry
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.server import Meter
from fleetmem.node.runner_process import RunnerError, RunnerProcess
from fleetmem.node.supervisor import Supervisor
from fleetmem.node.verdict import MOST_ATTEMPTS, MOST_STALLS, Ruling, Verdict
from fleetmem.protocol.events import WriteParked
from fleetmem.protocol.spec import CANARY_USER
from fleetmem.protocol.writes import WriteState

_JOURNAL_RETRY = 2.0
logger = logging.getLogger(__name__)


@dataclass
class _Setbacks:
    """One write's bad luck so far."""

    count: int = 0
    stalls: int = 0
    due: float = 0.0


class Courier:
    def __init__(self, journal: Journal, supervisor: Supervisor, meter: Meter) -> None:
        self._queue = journal.queue
        self._imports = journal.imports
        self._supervisor = supervisor
        self._meter = meter
        self._woken = asyncio.Event()
        self._in_flight: dict[str, str] = {}  # write id by lane
        self._setbacks: dict[str, _Setbacks] = {}
        self._waiters: dict[str, list[asyncio.Future[Delivered]]] = defaultdict(list)
        self._holds = 0
        supervisor.on_serving = self.wake

    def wake(self) -> None:
        self._woken.set()

    def hurry(self) -> None:
        """A key or a setting has changed, so what failed may work now."""
        for setbacks in self._setbacks.values():
            setbacks.due = 0.0
        self.wake()

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Inside, no new attempt begins."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
            self.wake()

    @property
    def idle(self) -> bool:
        return not self._in_flight

    @property
    def settled(self) -> bool:
        """The journal and the bank agree on every write."""
        return self.idle and all(entry.state is WriteState.QUEUED for entry in self._queue.heads())

    @property
    def stuck(self) -> bool:
        """Nothing more can be delivered for now."""
        return self.idle and (
            self._supervisor.runner is None or all(e.id in self._setbacks for e in self._queue.heads())
        )

    async def until(self, condition: Callable[[], bool], patience: float) -> bool:
        """Whether it came to hold in time."""
        deadline = time.monotonic() + patience
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return condition()

    async def outcome(self, write_id: str, patience: float) -> Delivered | None:
        """The attempt that ended a waiting write, or None if it has not ended in time."""
        ended: asyncio.Future[Delivered] = asyncio.get_running_loop().create_future()
        self._waiters[write_id].append(ended)
        try:
            done, _ = await asyncio.wait([ended], timeout=patience)
            return ended.result() if done else None
        finally:
            self._waiters[write_id].remove(ended)
            if not self._waiters[write_id]:
                del self._waiters[write_id]

    async def run(self) -> None:
        async with asyncio.TaskGroup() as deliveries:
            while True:
                self._woken.clear()
                try:
                    pause = self._dispatch(deliveries)
                except JournalError as error:
                    logger.error("cannot read the queue: %s", error)
                    pause = _JOURNAL_RETRY
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._woken.wait()

    def _dispatch(self, deliveries: asyncio.TaskGroup) -> float | None:
        """Start the deliveries that are due, and return the time until the next one is."""
        runner, models = self._supervisor.runner, self._meter.models
        if runner is None:
            return None
        pauses = []
        for entry in self._queue.heads():
            in_doubt = entry.state is WriteState.DELIVERING
            if entry.lane in self._in_flight or (self._holds and not in_doubt):
                continue
            pause = self._setbacks.get(entry.id, _Setbacks()).due - time.monotonic()
            pause = pause if in_doubt else max(pause, models.llm.pause, models.embedder.pause)
            if pause > 0:
                pauses.append(pause)
            else:
                entry = self._imports.promote(entry)
                self._in_flight[entry.lane] = entry.id
                deliveries.create_task(self._deliver(entry, runner))
        return min(pauses, default=None)

    async def _deliver(self, entry: Entry, runner: RunnerProcess) -> None:
        delivery = Delivery(entry, self._supervisor.applied.spec, runner, self._queue, self._meter)
        try:
            delivered = await (
                delivery.settle() if entry.state is WriteState.DELIVERING else delivery.attempt()
            )
            self._act_on(entry, delivered, delivery.agent)
        except RunnerError as error:
            # It may still be at work on the attempt. Only its death makes the outcome certain.
            logger.warning("write %s was interrupted: %s", entry.id, error)
            await asyncio.wait([runner.ended], timeout=1)  # if it has died, report how
            await runner.kill(f"was ended in the middle of a write: {error}")
        except JournalError as error:
            logger.error("cannot record write %s: %s", entry.id, error)
            self._setbacks.setdefault(entry.id, _Setbacks()).due = time.monotonic() + _JOURNAL_RETRY
        finally:
            del self._in_flight[entry.lane]
            self.wake()

    def _act_on(self, entry: Entry, delivered: Delivered, agent: str | None) -> None:
        setbacks = self._setbacks.setdefault(entry.id, _Setbacks())
        ruling, reason = delivered.verdict.ruling, delivered.verdict.reason
        setbacks.count += 1
        setbacks.stalls += ruling is Ruling.STALL
        spent = ruling in (Ruling.RETRY, Ruling.PARK)
        exhausted = (spent and entry.attempts + 1 >= MOST_ATTEMPTS) or setbacks.stalls >= MOST_STALLS
        if ruling is Ruling.COMMIT:
            if delivered.result and delivered.result.made:
                self._supervisor.expect_memories(True)
        elif (ruling is Ruling.PARK or exhausted) and self._imports.halve(entry):
            logger.warning("import %s is tried again in halves: %s", entry.id, reason)
        elif ruling is Ruling.PARK or exhausted:
            logger.error("write %s is parked: %s", entry.id, reason)
            event = WriteParked(agent=agent, write_id=entry.id, reason=reason)
            self._queue.park(entry, reason, None if entry.user_id == CANARY_USER else event, spent=spent)
            delivered = Delivered(Verdict(Ruling.PARK, reason))
        else:
            logger.warning("write %s will be tried again: %s", entry.id, reason)
            self._queue.put_back(entry, reason, spent=spent)
            setbacks.due = time.monotonic() + backoff.delay(setbacks.count)
            return
        del self._setbacks[entry.id]
        for waiter in self._waiters.get(entry.id, ()):
            waiter.set_result(delivered)
