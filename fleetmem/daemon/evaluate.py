"""Evaluates the observations that have come back, and stores the outcome in one transaction."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from fleetmem.alerts.finding import BlindSpot, Finding
from fleetmem.alerts.lifecycle import Alert, Notice, NotificationPolicy, advance
from fleetmem.alerts.messages import compose
from fleetmem.alerts.rules import unknowns
from fleetmem.alerts.rules.input import RuleResult
from fleetmem.checks.alert_names import AlertName
from fleetmem.daemon import assess
from fleetmem.daemon.assess import Peers
from fleetmem.daemon.notify import dispatcher
from fleetmem.daemon.observe.host import unusable, watched_hosts
from fleetmem.daemon.observe.spending import Spending, recorded
from fleetmem.daemon.state.state import Alerts, LastPass, State, Unknowns
from fleetmem.daemon.view import HostObservation, HostView
from fleetmem.inventory.model import Inventory


@dataclass(frozen=True)
class Evaluation:
    views: dict[str, HostView]
    alerts: list[Alert]
    notices: list[Notice]
    dropped: int  # old messages that a full outbox let go
    spending: dict[str, Spending]
    spending_unknown: list[str]


@dataclass(frozen=True)
class Evaluator:
    state: State
    inventory: Inventory
    notification: NotificationPolicy
    hide: Callable[[str], str]
    now: float

    def evaluate(
        self,
        views: Mapping[str, HostView],
        observations: Sequence[HostObservation],
        awaited: Collection[str],
        others: Sequence[RuleResult],
    ) -> Evaluation:
        """An event, the alert that it raises and the message about it are stored together or not at all."""
        state, now = self.state, self.now
        watched = [host.name for host in watched_hosts(self.inventory)]
        with state.transaction():
            fresh = self._updated_views(views, [one for one in observations if one.host.name in watched])
            results: list[RuleResult] = [*others, *(BlindSpot(n) for n in watched if n not in fresh)]
            for name in fresh:
                fresh[name], found = self._host_results(fresh[name])
                results += found
                state.histories.put(fresh[name].history, name)
            latest = {**views, **fresh}
            views = {name: latest[name] for name in watched if name in latest}
            unseen = [name for name in watched if name not in views]
            before = state.all_alerts()
            results += assess.fleet_results(list(views.values()), unseen, before)
            spending = self._record_spending(fresh)
            without = assess.spending_unknown(self.inventory, views, spending, now)
            results += assess.budget_results(self.inventory, spending, without, now)
            results += [
                unknowns.observation_not_ended(name)
                for name in watched
                if name in awaited and not (name in views and views[name].is_out_of_service)
            ]

            findings = self._findings([self._without_secrets(v) for v in results], before)
            blind_spots = [v for v in results if isinstance(v, BlindSpot)]
            alerts, notices = advance(
                before, findings, blind_spots, state.silences_at(now), self.notification, now
            )
            state.alerts.put(Alerts(alerts=tuple(alerts)))
            dropped = dispatcher.enqueue(state, compose(notices, self.notification.remind, now))
            interval = self.inventory.policies.alerts.interval.total_seconds()
            state.last_pass.put(LastPass(at=now, interval=interval))
            state.forget_all_but(watched, now)
        return Evaluation(views, alerts, notices, dropped, spending, without)

    def _findings(self, results: Sequence[RuleResult], alerts: Sequence[Alert]) -> list[Finding]:
        """Of the unknowns, only those that have lasted."""

        def after(name: str) -> float:
            return self.inventory.thresholds(self.inventory.hosts[name]).cannot_check.total_seconds()

        earlier = (self.state.unknowns.get() or Unknowns()).findings
        firing = [alert.finding for alert in alerts if alert.firing]
        remembered, raised = unknowns.lasting(earlier, results, firing, after, self.now)
        self.state.unknowns.put(Unknowns(findings=tuple(remembered)))
        findings = (result for result in results if isinstance(result, Finding))
        return [finding for finding in findings if finding.name is not AlertName.CANNOT_CHECK] + raised

    def _record_spending(self, fresh: Mapping[str, HostView]) -> dict[str, Spending]:
        spending, zone = self.state.spending.all(), self.inventory.policies.digest.zone
        for name, view in fresh.items():
            if view.observed.spending is None or view.report is None:
                continue
            place, earlier = (view.observed.host.ssh, view.observed.host.root), spending.get(name)
            for former in spending.keys() - self.inventory.hosts.keys():
                if spending[former].place == place:  # renamed: its node reports those days again
                    earlier = spending.pop(former)
                    self.state.spending.remove(former)
            spending[name] = recorded(earlier, view.observed.spending, place, self.now, zone)
            self.state.spending.put(spending[name], name)
        return spending

    def _updated_views(
        self, views: Mapping[str, HostView], observations: Sequence[HostObservation]
    ) -> dict[str, HostView]:
        histories, pauses = self.state.histories.all(), self.state.pauses_at(self.now)
        fresh = {}
        for observed in observations:
            name, limits = observed.host.name, self.inventory.thresholds(observed.host)
            until, reason = (pauses[name].until, pauses[name].reason) if name in pauses else (None, "")
            self.state.timeline.add(name, observed.samples, observed.windows)
            view = views.get(name) or HostView(observed=observed, history=observed.history, limits=limits)
            view = replace(
                view, history=observed.history, limits=limits, paused_until=until, pause_reason=reason
            )
            try:
                fresh[name] = assess.updated_view(self.inventory, observed, view, self.now)
            except Exception as error:  # noqa: BLE001 - one host's bad reply is that host's alert
                fresh[name] = replace(view, observed=unusable(observed, error))
        peers = Peers(self.inventory, histories | {name: view.history for name, view in fresh.items()})
        return {name: assess.with_usual_times(view, peers) for name, view in fresh.items()}

    def _host_results(self, view: HostView) -> tuple[HostView, list[RuleResult]]:
        scheduled, attempt = self.state.digest_turns.get(view.name), self.state.deep_looks.get(view.name)
        try:
            return view, assess.host_results(self.inventory, view, scheduled, attempt, self.now)
        except Exception as error:  # noqa: BLE001 - one host's bad reply is that host's alert
            view = replace(view, observed=unusable(view.observed, error))
            return view, assess.host_results(self.inventory, view, scheduled, attempt, self.now)

    def _without_secrets(self, finding: RuleResult) -> RuleResult:
        """Evidence quotes gateways, and some gateways quote the key that they refuse."""
        if isinstance(finding, BlindSpot):
            return finding
        texts = {"summary": finding.summary, "evidence": finding.evidence, "fix": finding.fix}
        return finding.model_copy(update={field: self.hide(text) for field, text in texts.items()})
