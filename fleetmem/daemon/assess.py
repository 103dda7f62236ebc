"""From the looks of one pass to its findings. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from fleetmem.alerts import write_times
from fleetmem.alerts.finding import AlertName, BlindSpot
from fleetmem.alerts.history import with_report
from fleetmem.alerts.lifecycle import Alert
from fleetmem.alerts.rules import fleet as shared
from fleetmem.alerts.rules.host import judge_host
from fleetmem.alerts.rules.input import RuleInput, RuleResult
from fleetmem.alerts.rules.upkeep import held_back_at
from fleetmem.controller.fleet import has_node
from fleetmem.daemon.deep_looks import why_overdue
from fleetmem.daemon.observe.host import HostObservation
from fleetmem.daemon.observe.host_state import HostState, pending_edits, standing_of
from fleetmem.daemon.observe.peers import Peers
from fleetmem.daemon.observe.spending import Spending, day_of, spent_on
from fleetmem.daemon.state.state import DeepLookAttempt, DigestTurn
from fleetmem.daemon.view import HostView
from fleetmem.inventory.digest_schedule import leeway_of, schedule_of
from fleetmem.inventory.model import Inventory
from fleetmem.protocol.report import NodeState

_MAKE_UP_AFTER = 3600.0


def take_in(inventory: Inventory, look: HostObservation, view: HostView, now: float) -> HostView:
    """The view after a look."""
    host, report, history = look.host, look.seen.report, view.history
    limits = inventory.policies.alerts.for_host(host.name, host.groups)
    standing = standing_of(host, look.seen)
    # A host that had a node, and has lost all trace of it, is broken and not new.
    is_new = standing is HostState.NOT_APPLIED and (history.left_alone or history.journal_id is None)
    if standing is not HostState.UNREACHABLE:
        history = history.model_copy(update={"left_alone": is_new or look.seen.downed})
    if has_node(host) and not history.left_alone:
        history = with_report(history, report, limits, now)
    return replace(
        view,
        look=look,
        history=history,
        queue_depths=view.depths_after(look),
        pending=tuple(pending_edits(host, look.seen)),
        next_digest=schedule_of(inventory, host).slot_after(now) if report else None,
        fast_ratio=limits.fast_writes.ratio,
        full_percent=limits.memory_files.percent,
        deep_look_is_on=limits.deep_look is not None,
    )


def compared(inventory: Inventory, view: HostView, peers: Peers) -> HostView:
    """Once every host's events are in, since a peer's baseline may have arrived in the same pass."""
    host, times = view.look.host, view.history.times
    rule = inventory.policies.alerts.for_host(host.name, host.groups).fast_writes
    usual = write_times.yardstick(times, peers.of(host.name, times.models_key), rule)
    history = view.history.model_copy(update={"times": write_times.judged(times, usual, rule)})
    return replace(view, usual=usual, history=history)


def host_verdicts(
    inventory: Inventory, view: HostView, turn: DigestTurn | None, attempt: DeepLookAttempt | None, now: float
) -> list[RuleResult]:
    look, policies = view.look, inventory.policies
    limits = policies.alerts.for_host(view.name, look.host.groups)
    last = look.seen.report and look.seen.report.last_digest
    superseded = turn and last and last.started + look.skew > turn.ended
    given = RuleInput(
        seen=look.seen,
        managed=has_node(look.host),
        profiles_unseen=look.profiles_unseen,
        checks=look.checks,
        history=view.history,
        usual=view.usual,
        limits=limits,
        asked_at=look.asked_at,
        now=now,
        slot_after=schedule_of(inventory, look.host).slot_after,
        window_timeout=policies.digest.timeout.total_seconds(),
        paused=view.pause is not None,
        secret_problem=look.supply.problem,
        vault_is_down=look.supply.vault_outage is not None,
        digest_problem=turn.error if turn and not superseded else None,
        deep_look_problem=why_overdue(view, attempt, limits),
    )
    return judge_host(given)


def fleet_verdicts(
    inventory: Inventory,
    views: Sequence[HostView],
    unseen: Sequence[str],
    alerts: Sequence[Alert],
    now: float,
) -> Iterator[RuleResult]:
    watched = [view for view in views if not view.history.left_alone]
    reports = {view.name: view.look.seen.report for view in watched if view.look.seen.report}
    yield from shared.gateways_down(reports)
    silent = {view.name for view in watched} - set(reports)
    for finding in (alert.finding for alert in alerts if alert.finding.name is AlertName.GATEWAY_DOWN):
        if set(finding.affects) <= silent:  # nobody is left to say that it is back
            yield BlindSpot(None, finding.name, finding.subject)

    if cut_off := {v.name: v.look.supply.vault_outage for v in watched if v.look.supply.vault_outage}:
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
        if has_node(host) and not (name in views and views[name].history.left_alone)
        if name not in spending or day_of(spending[name].at, zone) != day_of(now, zone)
    ]


def budget_verdicts(
    inventory: Inventory, spending: Mapping[str, Spending], without: Sequence[str], now: float
) -> Iterator[RuleResult]:
    policy, today = inventory.policies.alerts, day_of(now, inventory.policies.digest.zone)
    for name in spending.keys() & inventory.hosts.keys():
        spent, limits = spent_on(today, [spending[name]]), policy.for_host(name, inventory.hosts[name].groups)
        yield from shared.over_budget(name, spent.priced, spent.unpriced_tokens, limits.host_daily_budget)
    spent = spent_on(today, spending.values())
    yield from shared.over_budget(None, spent.priced, spent.unpriced_tokens, policy.daily_budget, without)


def digest_is_due(inventory: Inventory, view: HostView, turn: DigestTurn | None, now: float) -> bool:
    report = view.look.seen.report
    about_to_change = (NodeState.STARTING, NodeState.WAITING_FOR_SECRETS, NodeState.WINDOW)
    if report is None or report.state in about_to_change or view.pause or view.history.left_alone:
        return False
    # The node's record counts too: a controller may have died with the window open, or lost its state.
    on_node = max(report.installed_at, report.last_digest.started if report.last_digest else 0.0)
    served = max(on_node + view.look.skew, turn.at if turn else 0.0)
    held_back = held_back_at(report.last_digest)
    # Made up for once: a turn that came after it has done so, or has failed and said so.
    is_unserved = held_back is not None and served <= held_back + view.look.skew
    if is_unserved and not report.meter.limits_reached and now - served >= _MAKE_UP_AFTER:
        return True
    return schedule_of(inventory, view.look.host).owed(served, now, leeway_of(inventory)) is not None
