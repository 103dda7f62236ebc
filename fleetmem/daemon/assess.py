"""From the observations of one pass to its findings. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fleetmem.alerts import write_times
from fleetmem.alerts.finding import BlindSpot
from fleetmem.alerts.history import HostHistory, with_report
from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.rules import fleet as shared
from fleetmem.alerts.rules.host import judge_host
from fleetmem.alerts.rules.input import RuleInput, RuleResult
from fleetmem.alerts.rules.upkeep import held_back_at
from fleetmem.alerts.write_times import Usual
from fleetmem.checks.alert_names import AlertName
from fleetmem.daemon.deep_looks import why_overdue
from fleetmem.daemon.observe.host_state import HostState, host_state_of, pending_edits
from fleetmem.daemon.observe.spending import Spending, day_of, spent_on
from fleetmem.daemon.state.state import DeepLookAttempt, ScheduledDigest
from fleetmem.daemon.view import HostObservation, HostView
from fleetmem.inventory.digest_schedule import leeway_of, schedule_of
from fleetmem.inventory.model import Inventory, has_node
from fleetmem.protocol.report import NodeState

_MAKE_UP_AFTER = 3600.0


class Peers:
    """Each host's own usual write times, to compare the others on the same models with."""

    def __init__(self, inventory: Inventory, histories: Mapping[str, HostHistory]) -> None:
        self._rules = {name: inventory.thresholds(host).fast_writes for name, host in inventory.hosts.items()}
        self._known = {
            name: (history.times.models_key, write_times.own_usual(history.times, self._rules[name]))
            for name, history in histories.items()
            if name in self._rules
        }

    def of(self, host: str, models_key: str) -> Usual:
        if not self._rules[host].peers:
            return {}
        alike = (usual for name, (key, usual) in self._known.items() if name != host and key == models_key)
        return write_times.peers_usual(alike)


def updated_view(inventory: Inventory, observed: HostObservation, view: HostView, now: float) -> HostView:
    host, report, history = observed.host, observed.seen.report, view.history
    state = host_state_of(host, observed.seen)
    # A host that had a node, and has lost all trace of it, is broken and not new.
    is_new = state is HostState.NOT_APPLIED and (history.left_alone or history.journal_id is None)
    if state is not HostState.UNREACHABLE:
        history = history.model_copy(update={"left_alone": is_new or observed.seen.downed})
    if has_node(host) and not history.left_alone:
        history = with_report(history, report, view.limits, now)
    return replace(
        view,
        observed=replace(observed, samples={}, windows=()),  # the timeline has them
        history=history,
        pending=tuple(pending_edits(host, observed.seen)),
        next_digest=schedule_of(inventory, host).slot_after(now) if report else None,
    )


def with_usual_times(view: HostView, peers: Peers) -> HostView:
    """Once every host's events are in, since a peer's baseline may have arrived in the same pass."""
    times, rule = view.history.times, view.limits.fast_writes
    usual = write_times.expected_times(times, peers.of(view.name, times.models_key), rule)
    history = view.history.model_copy(update={"times": write_times.judged(times, usual, rule)})
    return replace(view, usual=usual, history=history)


def host_results(
    inventory: Inventory,
    view: HostView,
    scheduled: ScheduledDigest | None,
    attempt: DeepLookAttempt | None,
    now: float,
) -> list[RuleResult]:
    observed = view.observed
    last = observed.seen.report and observed.seen.report.last_digest
    superseded = scheduled and last and last.started + observed.skew > scheduled.ended
    given = RuleInput(
        seen=observed.seen,
        managed=has_node(observed.host),
        profiles_unseen=observed.profiles_unseen,
        checks=observed.checks,
        history=view.history,
        usual=view.usual,
        limits=view.limits,
        asked_at=observed.asked_at,
        now=now,
        slot_after=schedule_of(inventory, observed.host).slot_after,
        window_timeout=inventory.policies.digest.timeout.total_seconds(),
        paused=view.is_paused,
        secret_problem=observed.secret_problem,
        restart=observed.restart,
        vault_is_down=observed.vault_outage is not None,
        digest_problem=scheduled.error if scheduled and not superseded else None,
        deep_look_problem=why_overdue(view, attempt),
    )
    return judge_host(given)


def fleet_results(
    views: Sequence[HostView], unseen: Sequence[str], alerts: Sequence[Alert]
) -> Iterator[RuleResult]:
    watched = [view for view in views if not view.is_out_of_service]
    reports = {view.name: view.report for view in watched if view.report}
    yield from shared.gateways_down(reports)
    silent = {view.name for view in watched} - set(reports)
    for finding in (alert.finding for alert in alerts if alert.finding.name is AlertName.GATEWAY_DOWN):
        if set(finding.affects) <= silent:  # nobody is left to say that it is back
            yield BlindSpot(None, finding.name, finding.subject)

    if cut_off := {v.name: v.observed.vault_outage for v in watched if v.observed.vault_outage}:
        waiting = [h for h in cut_off if h in reports and reports[h].state is NodeState.WAITING_FOR_SECRETS]
        yield shared.vault_down(next(iter(cut_off.values())), list(cut_off), waiting)

    if unseen:
        for name in (AlertName.GATEWAY_DOWN, AlertName.VAULT_DOWN):
            yield BlindSpot(None, name)


def spending_unknown(
    inventory: Inventory, views: Mapping[str, HostView], spending: Mapping[str, Spending], now: float
) -> list[str]:
    """The hosts that may have spent something today, and have not been seen today."""
    zone = inventory.policies.digest.zone
    return [
        name
        for name, host in inventory.hosts.items()
        if has_node(host) and not (name in views and views[name].is_out_of_service)
        if name not in spending or day_of(spending[name].at, zone) != day_of(now, zone)
    ]


def budget_results(
    inventory: Inventory, spending: Mapping[str, Spending], without: Sequence[str], now: float
) -> Iterator[RuleResult]:
    policy, today = inventory.policies.alerts, day_of(now, inventory.policies.digest.zone)
    for name in spending.keys() & inventory.hosts.keys():
        spent, limits = spent_on(today, [spending[name]]), inventory.thresholds(inventory.hosts[name])
        yield from shared.over_budget(name, spent.priced, spent.unpriced_tokens, limits.host_daily_budget)
    spent = spent_on(today, spending.values())
    yield from shared.over_budget(None, spent.priced, spent.unpriced_tokens, policy.daily_budget, without)


def digest_is_due(
    inventory: Inventory, view: HostView, scheduled: ScheduledDigest | None, now: float
) -> bool:
    report = view.report
    about_to_change = (NodeState.STARTING, NodeState.WAITING_FOR_SECRETS, NodeState.WINDOW)
    if report is None or report.state in about_to_change or view.is_paused or view.is_out_of_service:
        return False
    # The node's record counts too: a controller may have died with the window open, or lost its state.
    on_node = max(report.installed_at, report.last_digest.started if report.last_digest else 0.0)
    served = max(on_node + view.observed.skew, scheduled.at if scheduled else 0.0)
    held_back = held_back_at(report.last_digest)
    # Made up for once: a scheduled digest that came after it has done so, or has failed and said so.
    is_unserved = held_back is not None and served <= held_back + view.observed.skew
    if is_unserved and not report.meter.limits_reached and now - served >= _MAKE_UP_AFTER:
        return True
    return schedule_of(inventory, view.observed.host).owed(served, now, leeway_of(inventory)) is not None
