"""Is the host there, does its sidecar serve, and is it what was applied?"""

from collections.abc import Iterator

from fleetmem.alerts.finding import BlindSpot
from fleetmem.alerts.history import is_starting
from fleetmem.alerts.rules import from_checks, upkeep, writes
from fleetmem.alerts.rules.input import RuleInput, RuleResult
from fleetmem.alerts.rules.unknowns import unknowns
from fleetmem.checks.alert_names import AlertName as Name
from fleetmem.checks.process import check_sidecar
from fleetmem.checks.verdict import Check, Status
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.wording import span


def judge_host(given: RuleInput) -> list[RuleResult]:
    if given.history.left_alone:
        return []
    verdicts = _verdicts(given)
    return [*verdicts, *unknowns(given, verdicts)]


def _verdicts(given: RuleInput) -> list[RuleResult]:
    seen = given.seen
    if seen.unreachable and seen.applied is None:
        fix = f"Bring {given.host} back, then see `fleetmem status --limit {given.host}`."
        summary = "The host does not answer."
        down = given.critical(Name.HOST_DOWN, summary, seen.unreachable, fix, began=given.silent_since)
        return [down, BlindSpot(given.host)]
    if not given.managed:
        return [
            *_unmanaged_sidecar(given),
            *from_checks.own_alerts(given),
            *upkeep.wikis(given),
            *from_checks.drift(given, set()),
        ]
    if seen.report is None:
        unseen = set(Name) - {Name.HOST_DOWN}
        return [_node_down(given), *(BlindSpot(given.host, name) for name in unseen)]
    verdicts = [
        *_sidecar(given, seen.report),
        *_secrets(given, seen.report),
        *from_checks.own_alerts(given),
        *upkeep.wikis(given),
        *writes.judge(given, seen.report),
        *upkeep.judge(given, seen.report),
    ]
    found = {verdict.name for verdict in verdicts if not isinstance(verdict, BlindSpot)}
    return [*verdicts, *from_checks.drift(given, found)]


def _node_down(given: RuleInput) -> RuleResult:
    seen = given.seen
    holder = f"Its port is held by {seen.port_holder}." if seen.port_holder else "Nothing holds its port."
    summary = "No node runs: agents can neither save nor recall."
    evidence = f"{holder} {given.restart}" if given.restart else holder
    fix = f"fleetmem logs {given.host}; fleetmem apply --limit {given.host}"
    if seen.unreachable:
        summary, evidence = "The node does not answer.", seen.unreachable
    if seen.applied is None:
        summary = "The host had a node, and its root folder now holds none."
        fix = f"Check its disk, and `root` in the inventory. Then: fleetmem verify --limit {given.host}"
    if seen.lost:
        evidence, fix = seen.lost.evidence, seen.lost.fix
    certain = given.restart is not None  # a recheck would find it back
    return given.critical(
        Name.SIDECAR_DOWN, summary, evidence, fix, began=given.silent_since, certain=certain
    )


def _sidecar(given: RuleInput, report: NodeReport) -> Iterator[RuleResult]:
    logs = f"fleetmem logs {given.host}"

    def down(summary: str, evidence: str, fix: str = "") -> RuleResult:
        return given.critical(Name.SIDECAR_DOWN, summary, evidence, fix or logs)

    limits, exits = given.limits.sidecar, given.history.exits
    start_timeout = limits.start_timeout.total_seconds()
    cause = (
        report.obstacle.message if report.obstacle else exits[-1][1] if exits else f"It is {report.state}."
    )
    starting_for = given.now - (given.history.starting_since or given.now)
    failed = _failed(given, check_sidecar.name)
    if report.state is NodeState.BLOCKED:
        blocking = _failed(given, report.obstacle.check) if report.obstacle else failed
        summary = "The runner may not start. Writes wait; recall is by words alone."
        yield down(summary, cause, blocking.fix if blocking else "")
    elif report.state is NodeState.RESTARTING:
        yield down("The runner died and is not back. Writes wait; recall is by words alone.", cause)
    elif is_starting(report) and starting_for >= start_timeout:
        yield down(f"The runner has been starting for {span(starting_for)}.", cause)
    elif report.window and report.at - report.window.started > 2 * given.window_timeout + start_timeout:
        step = report.window.steps[-1].step if report.window.steps else "its start"
        open_for = span(report.at - report.window.started)
        summary = f"A window has been open for {open_for}, and writes wait for it."
        yield down(summary, f"It is at step {step}.")
    elif report.state is not NodeState.SERVING:
        yield BlindSpot(given.host, Name.SIDECAR_DOWN)
    elif failed or report.runner_error:
        yield down("The runner does not answer as it should.", report.runner_error or _evidence(failed))
    elif len(exits) >= limits.exits:
        summary = f"The runner died {len(exits)} times within {span(limits.within.total_seconds())}. It serves for now."
        yield given.warning(Name.SIDECAR_DOWN, summary, f"Last: {exits[-1][1]}", logs)


def _unmanaged_sidecar(given: RuleInput) -> Iterator[RuleResult]:
    if failed := _failed(given, check_sidecar.name):
        fix = failed.fix or f"Start the sidecar on {given.host}: fleetmem does not manage it."
        yield given.critical(Name.SIDECAR_DOWN, "The sidecar does not serve.", _evidence(failed), fix)
        yield BlindSpot(given.host, Name.DRIFT)


def _secrets(given: RuleInput, report: NodeReport) -> Iterator[RuleResult]:
    host = given.host
    fix = f"Restore the secret; `fleetmem run` then supplies it, or `fleetmem apply --limit {host}`."
    if report.missing_secrets:
        summary = f"The node waits for {', '.join(report.missing_secrets)}. Recall is by words alone."
        evidence = (
            given.secret_problem or (report.obstacle and report.obstacle.message) or "The node says so."
        )
        if given.paused:
            evidence, fix = "The host is paused, so nothing is injected.", f"fleetmem resume {host}"
        yield given.critical(Name.SECRETS_MISSING, summary, evidence, fix)
    elif given.vault_is_down:
        yield BlindSpot(host, Name.SECRETS_MISSING)
    elif given.secret_problem:
        summary = "A secret cannot be supplied. The node goes on with the one that it has, until a reboot."
        yield given.warning(Name.SECRETS_MISSING, summary, given.secret_problem, fix)


def _failed(given: RuleInput, name: str) -> Check | None:
    return next(
        (check for check in given.checks if check.check == name and check.status is Status.FAIL), None
    )


def _evidence(check: Check | None) -> str:
    return f"{check.actual} ({check.evidence})" if check else ""
