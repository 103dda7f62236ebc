"""The controller's pass: observe every host side by side, evaluate, send, and start what is due."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from fleetmem.alerts.history import HostHistory, with_baseline_reset
from fleetmem.alerts.lifecycle import Alert, NotificationPolicy, recheck_at
from fleetmem.alerts.rules.fleet import inventory_invalid
from fleetmem.alerts.rules.input import RuleResult
from fleetmem.background import described, in_background
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.state.grants import Grants
from fleetmem.controller.transport.base import Progress, silent
from fleetmem.controller.windows.run import run_windows
from fleetmem.daemon import assess
from fleetmem.daemon.assess import Peers
from fleetmem.daemon.evaluate import Evaluation, Evaluator
from fleetmem.daemon.inventory_source import InventorySource
from fleetmem.daemon.jobs import Jobs
from fleetmem.daemon.notify.direct import FailureAlert
from fleetmem.daemon.notify.dispatcher import Dispatcher
from fleetmem.daemon.observe.host import HostObserver, watched_hosts
from fleetmem.daemon.observe.secrets import SecretCache
from fleetmem.daemon.rounds import DigestRounds, RunWindows
from fleetmem.daemon.state.folder import AlreadyRunningError, StoredHistory, sole_controller
from fleetmem.daemon.state.state import State
from fleetmem.daemon.view import FleetView, HostObservation, HostView
from fleetmem.inventory.digest_schedule import schedule_of
from fleetmem.inventory.model import Inventory
from fleetmem.secrets.resolver import SecretResolver
from fleetmem.wording import counted

_SINGLE_PASS_TIMEOUT = 10.0
_PARTING_WAIT = 5.0


class Daemon:
    def __init__(
        self,
        source: InventorySource,
        state: State,
        log: Progress = silent,
        clock: Callable[[], float] = time.time,
        open_fleet: Callable[[Inventory], Fleet] = Fleet,
        run_windows: RunWindows = run_windows,
    ) -> None:
        self._source, self._state, self._clock, self._open_fleet = source, state, clock, open_fleet
        self._fleet = open_fleet(source.inventory)
        self._secrets = SecretCache(lambda references: self._fleet.secrets.resolve(references))
        self.log: Progress = lambda line: log(self._secrets.hide(line))
        self.hide, self.secret = self._secrets.hide, self._secrets.last_good
        self.dispatch = Dispatcher(state, self._secrets, lambda: self.inventory, clock, self.log)
        self.rounds = DigestRounds(
            state, lambda: self._fleet, run_windows, self.dispatch.ping_digest, clock, self.log
        )
        self.jobs = Jobs(state, lambda: self._fleet, clock, self.log)
        self.state_folder = state.path.parent
        self._failure = FailureAlert(
            self.state_folder, lambda: self.inventory, self._secrets, clock, self.log
        )
        self.on_late_answer: Callable[[], None] = lambda: None
        self.fleet_view = FleetView(at=None, interval=self.interval, zone=self.inventory.policies.digest.zone)
        self._views: dict[str, HostView] = {}
        self._observing: dict[str, Future[HostObservation]] = {}
        self._slow: set[str] = set()
        self._alerts: list[Alert] = []
        self._heartbeat_owed = self._had_round = False

    @property
    def inventory(self) -> Inventory:
        return self._source.inventory

    @property
    def interval(self) -> float:
        return self.inventory.policies.alerts.interval.total_seconds()

    def once(self) -> list[Alert]:
        """One whole pass, with the windows and deep looks that are due, and all sending. Returns the firing alerts.

        No second pass follows, so nothing is debounced.
        """
        self._observe(_SINGLE_PASS_TIMEOUT)
        started = self.evaluate(debounce=False)
        if self._observing:
            wait(self._observing.values())
            started += self.evaluate(debounce=False)
        had_round = self._had_round  # a host's jobs wait until its window has ended
        while started:
            self.rounds.wait()
            self.jobs.wait()
            self._observe(None)
            started, had_round = self.evaluate(debounce=False, digests=False, jobs=had_round), False
        self.dispatch.wait()
        self.note_failure(None)
        return list(self.fleet_view.alerts)

    def note_failure(self, reason: str | None) -> None:
        """How the last pass ended. A failure is sent at once, and shown on the page."""
        if reason is None:
            self._failure.resolve()
            return
        self._failure.fire(reason)
        if alert := self._failure.alert:
            others = (other for other in self.fleet_view.alerts if other.finding.key != alert.finding.key)
            self.fleet_view = replace(self.fleet_view, alerts=(alert, *others))

    def take_pass(self) -> None:
        """A host that is slow to answer is not waited for: `on_late_answer` says when to `evaluate` again."""
        self._observe(self.interval / 3)
        self.evaluate()

    def recheck_in(self) -> float | None:
        now = self._clock()
        moment = recheck_at(self._alerts, self._notification_policy(debounce=True), now)
        return None if moment is None else moment - now

    def next_digest_after(self, moment: float) -> float:
        inventory = self.inventory
        schedules = {schedule_of(inventory, host) for host in inventory.hosts.values()}
        return min(schedule.slot_after(moment) for schedule in schedules)

    def evaluate(self, debounce: bool = True, digests: bool = True, jobs: bool = True) -> int:
        """Takes in the observations that have come back. Returns how many windows and jobs that started."""
        inventory, now, errors = self.inventory, self._clock(), self._source.errors
        arrived = [name for name, future in self._observing.items() if future.done()]
        observations = [self._observing.pop(name).result() for name in arrived]
        evaluator = Evaluator(self._state, inventory, self._notification_policy(debounce), self.hide, now)
        self._state.read_outgoing()
        others: list[RuleResult] = [inventory_invalid(errors)] if errors else []
        for observed in observations:
            others += self.jobs.copy_results(inventory, observed)
        evaluation = evaluator.evaluate(self._views, observations, self._observing, others)
        self._views, self._alerts = evaluation.views, evaluation.alerts
        for notice in evaluation.notices:
            finding = notice.alert.finding
            self.log(f"{notice.kind}: {finding.name} on {finding.place}: {finding.summary}")
        if evaluation.dropped:
            self.log(f"the outbox is full: {counted(evaluation.dropped, 'old message')} dropped")
        good = self._heartbeat_owed and self._pass_is_good(now)
        self._heartbeat_owed &= not good
        self.dispatch.send_soon(good)
        self._publish(evaluation, now)
        fresh = [self._views[name] for name in arrived if name in self._views]
        started = self._start_digests(arrived, now) if digests else 0
        return started + (self.jobs.start_due(fresh, self.rounds.hosts(), now) if jobs else 0)

    def _observe(self, timeout: float | None) -> None:
        if self._source.reload():
            fleet = self._open_fleet(self.inventory)
            if fleet.inventory.vault == self._fleet.inventory.vault:
                fleet.secrets = self._fleet.secrets  # keeps the login: a secret_id may be good for only one
            self._fleet = fleet
            self.dispatch.forget_problems()
            self.log("the inventory has changed, and was read again")
        self._secrets.begin_pass()
        histories, pauses = self._state.histories.all(), self._state.pauses_at(self._clock())
        for name, reset in self._state.baseline_resets.all().items():
            histories[name] = with_baseline_reset(histories.get(name, HostHistory()), reset.at)
        folder, peers = self.state_folder, Peers(self.inventory, histories)
        grants, loads = Grants(self.inventory, folder), self._state.provider_loads.all()
        observer = HostObserver(self._fleet, self._secrets, self._clock, peers, grants, folder, loads)
        begun = {}
        for host in watched_hosts(self.inventory):
            if (name := host.name) not in self._observing:
                previous = self._views[name].observed if name in self._views else None
                history = histories.get(name, HostHistory())
                observe = partial(observer.observe, host, previous, history, name in pauses)
                begun[name] = self._observing[name] = in_background(f"observe {name}", observe)
        self._heartbeat_owed = True
        # A host that kept the last pass waiting is only waited for while the others are.
        prompt = [future for name, future in begun.items() if name not in self._slow or timeout is None]
        wait(prompt or begun.values(), timeout)
        self._slow = {name for name, future in self._observing.items() if not future.done()}
        for name in self._slow & set(begun):
            begun[name].add_done_callback(lambda _: self.on_late_answer())

    def _notification_policy(self, debounce: bool) -> NotificationPolicy:
        policy = self.inventory.policies.alerts
        wait_for = policy.interval / 3 if policy.debounce is None else policy.debounce
        seconds = wait_for.total_seconds() if debounce else 0.0
        return NotificationPolicy(debounce=seconds, remind=policy.remind.total_seconds())

    def _pass_is_good(self, now: float) -> bool:
        """Every host that is the controller's business answered, and got its secrets."""
        views = self._views.values()
        excused = {*self._state.pauses_at(now), *(view.name for view in views if view.is_out_of_service)}
        failed = {v.name for v in views if v.observed.seen.unreachable or v.observed.secret_problem}
        return self._source.errors is None and {*self._observing, *failed} <= excused

    def _start_digests(self, arrived: list[str], now: float) -> int:
        busy = self.rounds.hosts()  # before the records are read: a window that ends writes its record first
        scheduled = self._state.digest_turns.all()
        due = [
            name
            for name, view in self._views.items()
            if name in arrived and name not in busy
            if assess.digest_is_due(self.inventory, view, scheduled.get(name), now)
        ]
        self.rounds.start(due)
        self._had_round |= bool(due)
        return len(due)

    def _publish(self, evaluation: Evaluation, now: float) -> None:
        hosts = watched_hosts(self.inventory)
        problems = tuple(self.dispatch.problems)
        self.fleet_view = FleetView(
            at=now,
            interval=self.interval,
            zone=self.inventory.policies.digest.zone,
            hosts=tuple(self._views.values()),
            unseen=tuple(host.name for host in hosts if host.name not in self._views),
            alerts=tuple(alert for alert in self._alerts if alert.firing),
            silences=tuple(self._state.silences_at(now)),
            spending=evaluation.spending,
            spending_unknown=tuple(evaluation.spending_unknown),
            undelivered=len(self._state.outbox.names()) if problems else 0,
            sending_problems=problems,
        )


@contextmanager
def open_daemon(inventory_file: Path, state_folder: Path, log: Progress = silent) -> Iterator[Daemon]:
    """The only controller on this state folder, for as long as the block lasts."""
    source = InventorySource(inventory_file)
    daemon = None
    try:
        with sole_controller(state_folder), State(state_folder) as state:
            open_fleet = partial(Fleet, history=StoredHistory(state_folder))
            daemon = Daemon(source, state, log, open_fleet=open_fleet)
            try:
                yield daemon
            finally:
                daemon.dispatch.wait(_PARTING_WAIT)  # a message sent but not ticked off would be sent again
    except AlreadyRunningError:
        raise
    except Exception as error:
        if daemon:
            daemon.note_failure(described(error))
        else:
            inventory = source.inventory
            secrets = SecretCache(SecretResolver(inventory.vault, inventory.path.parent).resolve)
            FailureAlert(state_folder, lambda: inventory, secrets, time.time, log).fire(described(error))
        raise
