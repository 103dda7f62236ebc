"""Delivers the journal: each user's writes in order, and users side by side."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

from fleetmem.node.catalog.catalog import Catalog
from fleetmem.node.delivery.attempt import Delivered, Delivery, WithdrawnError
from fleetmem.node.delivery.limits import SpendLimits, limit_on, waiting_reason
from fleetmem.node.delivery.verdict import Decision, Setbacks, Verdict
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.entries import Entry
from fleetmem.node.journal.journal import Journal
from fleetmem.node.meter.server import Meter
from fleetmem.node.redaction.redactor import Redactor
from fleetmem.node.supervisor.runner_process import RunnerError, RunnerProcess
from fleetmem.node.supervisor.supervisor import Supervisor
from fleetmem.protocol.events import WriteParked
from fleetmem.protocol.memories import Attempt
from fleetmem.protocol.report import LimitReached
from fleetmem.protocol.spec import CANARY_USER
from fleetmem.protocol.writes import WriteKind, WriteState

_JOURNAL_RETRY = 2.0
_LONGEST_SLEEP = 30.0  # the wall clock can jump, as after a suspend
_LONGEST_ISOLATION = 20.0
logger = logging.getLogger(__name__)


class Courier:
    def __init__(
        self, journal: Journal, supervisor: Supervisor, meter: Meter, catalog: Catalog, redactor: Redactor
    ) -> None:
        self._redactor = redactor
        self.limits = SpendLimits(journal.history, lambda: supervisor.applied.spec)
        self._journal = journal
        self._queue = journal.queue
        self._supervisor = supervisor
        self._meter = meter
        self._catalog = catalog
        self._woken = asyncio.Event()
        self._in_flight: dict[str, str] = {}  # write id by lane
        self._setbacks: dict[str, Setbacks] = {}
        self._waiters: dict[str, list[asyncio.Future[Delivered | None]]] = defaultdict(list)
        self._holds = 0
        self.started = 0  # deliveries, since the node did
        self._isolation_ends = 0.0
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
        if not self.idle or self._supervisor.runner is None:
            return self.idle
        untried = [entry for entry in self._queue.heads() if entry.id not in self._setbacks]
        return len(self._limited(untried)) == len(untried)

    async def until(self, condition: Callable[[], bool], timeout: float) -> bool:
        """Whether it came to hold in time."""
        deadline = time.monotonic() + timeout
        while not condition() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return condition()

    async def outcome(self, write_id: str, timeout: float) -> Delivered | None:
        """The attempt that ended a waiting write, or None if it has not ended in time, or waits for tomorrow."""
        ended: asyncio.Future[Delivered | None] = asyncio.get_running_loop().create_future()
        self._waiters[write_id].append(ended)
        self.wake()
        try:
            done, _ = await asyncio.wait([ended], timeout=timeout)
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
                except Exception:  # the gate must go on taking writes, whose age then raises an alert
                    logger.exception("cannot start the next deliveries")
                    pause = _LONGEST_SLEEP
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(pause):
                        await self._woken.wait()

    def _dispatch(self, deliveries: asyncio.TaskGroup) -> float | None:
        """Start the deliveries that are due, and return the time until the next one is."""
        runner, models, now = self._supervisor.runner, self._meter.models, time.monotonic()
        waiting = [entry for entry in self._queue.heads() if entry.lane not in self._in_flight]
        limited = self._limited(waiting)
        self._hold_for_tomorrow(limited)
        if runner is None:
            return None
        pauses = [min(limit.resumes_at - time.time(), _LONGEST_SLEEP) for limit in limited.values()]
        due = []
        for entry in waiting:
            in_doubt = entry.state is WriteState.DELIVERING
            if entry in limited or (self._holds and not in_doubt):
                continue
            pause = self._setbacks.get(entry.id, Setbacks()).due - now
            pause = pause if in_doubt else max(pause, models.llm.pause, models.embedder.pause)
            if pause > 0:
                pauses.append(pause)
            else:
                due.append(entry)
        starting = self._isolating_suspects(due, now)
        if len(starting) < len(due) and now < self._isolation_ends:
            pauses.append(self._isolation_ends - now)
        for entry in map(self._journal.imports.promote, starting):
            self._in_flight[entry.lane] = entry.id
            self.started += 1
            if entry.state is WriteState.QUEUED:
                for write_id in self._in_flight.values():
                    self._setbacks.setdefault(write_id, Setbacks()).alone = len(self._in_flight) == 1
            spec = self._supervisor.applied.spec
            delivery = Delivery(
                entry, spec, runner, self._journal, self._meter, self._catalog, self._redactor
            )
            deliveries.create_task(self._deliver(entry, delivery, runner))
        return min(pauses, default=None)

    def _limited(self, entries: Iterable[Entry]) -> dict[Entry, LimitReached]:
        """Those that wait for the next day. A delete costs nothing, and a canary is asked for by hand."""
        spec, reached, limited = self._supervisor.applied.spec, self.limits.reached(), {}
        for entry in entries if reached else ():
            agent = spec.agent_in(entry.user_id, entry.agent_id)
            free = entry.kind in (WriteKind.DELETE, WriteKind.DELETE_ALL) or entry.user_id == CANARY_USER
            limit = limit_on(agent.name if agent else None, reached)
            if limit and not free and entry.state is WriteState.QUEUED:
                limited[entry] = limit
        return limited

    def _hold_for_tomorrow(self, limited: Mapping[Entry, LimitReached]) -> None:
        for entry, limit in limited.items():
            if entry.reason != (reason := waiting_reason(limit)):
                logger.warning("write %s: %s", entry.id, reason)
                self._queue.put_back(entry, reason, spent=False)
        lanes = {entry.lane for entry in limited}
        for write_id in self._waiters if lanes else ():
            if (waiting := self._journal.review.find(write_id)) and waiting.lane in lanes:
                self._answer_waiters(write_id, None)

    def _isolating_suspects(self, due: list[Entry], now: float) -> list[Entry]:
        """Which of the due writes start. One that was in flight when the runner died goes alone.

        Only so can the write that kills the runner be told from the others. They wait for it a short while.
        """

        def record(write_id: str) -> Setbacks:
            return self._setbacks.get(write_id, Setbacks())

        in_doubt = [entry for entry in due if entry.state is WriteState.DELIVERING]
        suspects = [entry for entry in due if record(entry.id).suspect]
        if not suspects and not any(record(write_id).suspect for write_id in self._in_flight.values()):
            self._isolation_ends = 0.0
            return due
        if self.idle and not in_doubt:
            self._isolation_ends = now + _LONGEST_ISOLATION
            return suspects[:1]
        self._isolation_ends = self._isolation_ends or now + _LONGEST_ISOLATION
        if now < self._isolation_ends:
            return in_doubt
        return [entry for entry in due if entry in in_doubt or record(entry.id).crashes < 2]

    async def _deliver(self, entry: Entry, delivery: Delivery, runner: RunnerProcess) -> None:
        setbacks = self._setbacks.setdefault(entry.id, Setbacks())
        try:
            try:
                if entry.state is WriteState.DELIVERING:
                    delivered = await delivery.settle()
                else:
                    delivered = await delivery.attempt(lambda: setbacks.stalled_long(time.monotonic()))
                self._act_on(entry, delivered, delivery)
            except WithdrawnError:
                del self._setbacks[entry.id]
            except (RunnerError, JournalError):
                raise
            except Exception as error:  # whatever it was, it is this write's alone
                logger.exception("write %s met an unexpected error", entry.id)
                reason = f"fleetmem failed unexpectedly ({type(error).__name__}); see the node's log"
                self._act_on(entry, await delivery.abandon(reason), delivery)
        except RunnerError as error:
            # It may still be at work on the attempt. Only its death makes the outcome certain.
            logger.warning("write %s was interrupted: %s", entry.id, error)
            await asyncio.wait([runner.ended], timeout=1)  # if it has died, report how
            await runner.kill(f"was ended in the middle of a write: {error}")
        except Exception as error:
            logger.error(
                "cannot record write %s: %s", entry.id, error, exc_info=not isinstance(error, JournalError)
            )
            setbacks.due = time.monotonic() + _JOURNAL_RETRY
            setbacks.alone = False  # it is settled as after a crash, but killed no runner
        finally:
            del self._in_flight[entry.lane]
            self.wake()

    def _act_on(self, entry: Entry, delivered: Delivered, delivery: Delivery) -> None:
        setbacks, now = self._setbacks.setdefault(entry.id, Setbacks()), time.monotonic()
        decision, reason = delivered.verdict.decision, delivered.verdict.reason
        self._record_attempt(entry, delivery.account_of(delivered))
        failed_stage = delivered.trace.failed_stage if delivered.trace else None
        if delivery.reuse:
            setbacks.note_answers(len(delivery.reuse.used), delivery.reuse.paid)
        setbacks.note(decision, now)
        spent, failed = decision in (Decision.RETRY, Decision.PARK), decision is not Decision.COMMIT
        if failed and not setbacks.exhausted(decision, entry.attempts):
            logger.warning("write %s will be tried again: %s", entry.id, reason)
            self._queue.put_back(entry, reason, spent=spent)
            if failed_stage:
                self._meter.models.expect_retry(failed_stage, setbacks.due)
            return
        if failed and self._journal.imports.halve(entry):
            logger.warning("import %s is tried again in halves: %s", entry.id, reason)
        elif failed:
            # Its answers may be what it fails on, so they outlast one `writes retry` at most.
            if decision in (Decision.PARK, Decision.CRASH) or not setbacks.paid:
                self._journal.answers.discard(delivery.owner)
            if decision is Decision.CRASH:
                reason = f"the runner died {setbacks.crashes} times while it delivered this write alone"
            logger.error("write %s is parked: %s", entry.id, reason)
            event = WriteParked(agent=delivery.agent, write_id=entry.id, reason=reason)
            self._queue.park(entry, reason, None if entry.user_id == CANARY_USER else event, spent=spent)
            delivered = Delivered(Verdict(Decision.PARK, reason))
        del self._setbacks[entry.id]
        self._answer_waiters(entry.id, delivered)
        if not failed:
            self._supervisor.note_write()

    def _record_attempt(self, entry: Entry, attempt: Attempt) -> None:
        try:
            self._journal.provenance.add_attempt(entry.id, attempt)
        except JournalError as error:  # the write itself may be stored, and its waiters are still to be told
            logger.error("cannot record an attempt at write %s: %s", entry.id, error)

    def _answer_waiters(self, write_id: str, delivered: Delivered | None) -> None:
        for waiter in self._waiters.get(write_id, ()):
            if not waiter.done():
                waiter.set_result(delivered)
