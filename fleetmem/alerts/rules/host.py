"""Is the host there, does its sidecar serve, and is it what was applied?"""

from collections.abc import Iterator

from fleetmem.alerts.finding import AlertName as Name
from fleetmem.alerts.finding import BlindSpot, Severity
from fleetmem.alerts.past import is_starting
from fleetmem.alerts.rules import agents, upkeep, writes
from fleetmem.alerts.rules.sight import Sight, Verdict
from fleetmem.alerts.rules.unknowns import unknowns
from fleetmem.checks.journal import PARKED
from fleetmem.checks.verdict import Check, Status
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.wording import span

CRITICAL, WARNING = Severity.CRITICAL, Severity.WARNING
# For a failed check: the alerts that already say the same, if one of them was found.
_OWN_ALERTS = {
    "secrets": {Name.SECRETS_MISSING},
    "journal": {Name.WRITE_PARKED, Name.WRITES_BACKLOG},
    "disk": {Name.DISK_LOW},
}
# These alerts have thresholds of their own in the policy, which drift must not undercut.
_NEVER_DRIFT = {"sidecar", "token_cap", "digest"}
_WARNINGS_SENT = {"extraction"}  # nothing else tells of a model that invents facts


def judge_host(sight: Sight) -> list[Verdict]:
    if sight.past.left_alone:
        return []
    verdicts = _verdicts(sight)
    return [*verdicts, *unknowns(sight, verdicts)]


def _verdicts(sight: Sight) -> list[Verdict]:
    seen = sight.seen
    if seen.unreachable and seen.applied is None:
        fix = f"Bring {sight.host} back, then see `fleetmem status --limit {sight.host}`."
        down = sight.finding(
            Name.HOST_DOWN,
            CRITICAL,
            "The host does not answer.",
            seen.unreachable,
            fix,
            began=sight.silent_since,
        )
        return [down, BlindSpot(sight.host)]
    if not sight.managed:
        return [*_unmanaged_sidecar(sight), *agents.judge(sight), *_drift(sight, set())]
    if seen.report is None:
        unseen = set(Name) - {Name.HOST_DOWN}
        return [_node_down(sight), *(BlindSpot(sight.host, name) for name in unseen)]
    verdicts = [
        *_sidecar(sight, seen.report),
        *_secrets(sight, seen.report),
        *agents.judge(sight),
        *writes.judge(sight, seen.report),
        *upkeep.judge(sight, seen.report),
    ]
    found = {verdict.name for verdict in verdicts if not isinstance(verdict, BlindSpot)}
    return [*verdicts, *_drift(sight, found)]


def _node_down(sight: Sight) -> Verdict:
    seen = sight.seen
    holder = f"Its port is held by {seen.port_holder}." if seen.port_holder else "Nothing holds its port."
    summary = (
        "The node does not answer."
        if seen.unreachable
        else "No node runs: agents can neither save nor recall."
    )
    fix = f"fleetmem logs {sight.host}; fleetmem apply --limit {sight.host}"
    evidence = seen.unreachable or holder
    if seen.applied is None:
        summary = "The host had a node, and its root folder now holds none."
        fix = f"Check its disk, and `root` in the inventory. Then: fleetmem verify --limit {sight.host}"
    if seen.lost:
        evidence, fix = seen.lost.evidence, seen.lost.fix
    return sight.finding(Name.SIDECAR_DOWN, CRITICAL, summary, evidence, fix, began=sight.silent_since)


def _sidecar(sight: Sight, report: NodeReport) -> Iterator[Verdict]:
    def down(summary: str, evidence: str, fix: str = "", severity: Severity = CRITICAL) -> Verdict:
        return sight.finding(
            Name.SIDECAR_DOWN, severity, summary, evidence, fix or f"fleetmem logs {sight.host}"
        )

    limits, exits = sight.limits.sidecar, sight.past.exits
    cause = (
        report.obstacle.message if report.obstacle else exits[-1][1] if exits else f"It is {report.state}."
    )
    starting_for = sight.now - (sight.past.starting_since or sight.now)
    failed = _failed(sight, "sidecar")
    if report.state is NodeState.BLOCKED:
        blocking = _failed(sight, report.obstacle.check) if report.obstacle else failed
        yield down(
            "The runner may not start. Writes wait; recall is empty.", cause, blocking.fix if blocking else ""
        )
    elif report.state is NodeState.RESTARTING:
        yield down("The runner died and is not back. Writes wait; recall is empty.", cause)
    elif is_starting(report) and starting_for >= limits.start_timeout.total_seconds():
        yield down(f"The runner has been starting for {span(starting_for)}.", cause)
    elif (
        report.window
        and report.at - report.window.started
        > 2 * sight.window_timeout + limits.start_timeout.total_seconds()
    ):
        step = report.window.steps[-1].step if report.window.steps else "its start"
        open_for = span(report.at - report.window.started)
        yield down(
            f"A window has been open for {open_for}, and writes wait for it.", f"It is at step {step}."
        )
    elif report.state is not NodeState.SERVING:
        yield BlindSpot(sight.host, Name.SIDECAR_DOWN)
    elif failed or report.runner_error:
        yield down("The runner does not answer as it should.", report.runner_error or _evidence(failed))
    elif len(exits) >= limits.exits:
        summary = f"The runner died {len(exits)} times within {span(limits.within.total_seconds())}. It serves for now."
        yield down(summary, f"Last: {exits[-1][1]}", severity=WARNING)


def _unmanaged_sidecar(sight: Sight) -> Iterator[Verdict]:
    if failed := _failed(sight, "sidecar"):
        fix = failed.fix or f"Start the sidecar on {sight.host}: fleetmem does not manage it."
        yield sight.finding(
            Name.SIDECAR_DOWN, CRITICAL, "The sidecar does not serve.", _evidence(failed), fix
        )
        yield BlindSpot(sight.host, Name.DRIFT)


def _secrets(sight: Sight, report: NodeReport) -> Iterator[Verdict]:
    host = sight.host
    fix = f"Restore the secret; `fleetmem run` then supplies it, or `fleetmem apply --limit {host}`."
    if report.missing_secrets:
        summary = f"The node waits for {', '.join(report.missing_secrets)}. Recall is empty."
        evidence = (
            sight.secret_problem or (report.obstacle and report.obstacle.message) or "The node says so."
        )
        if sight.paused:
            evidence, fix = "The host is paused, so nothing is injected.", f"fleetmem resume {host}"
        yield sight.finding(Name.SECRETS_MISSING, CRITICAL, summary, evidence, fix)
    elif sight.vault_is_down:
        yield BlindSpot(host, Name.SECRETS_MISSING)
    elif sight.secret_problem:
        summary = "A secret cannot be supplied. The node goes on with the one that it has, until a reboot."
        yield sight.finding(Name.SECRETS_MISSING, WARNING, summary, sight.secret_problem, fix)


def _drift(sight: Sight, found: set[Name]) -> Iterator[Verdict]:
    report = sight.seen.report
    if report and report.state is not NodeState.SERVING:
        yield BlindSpot(
            sight.host, Name.DRIFT
        )  # with no runner to ask, a check that is missing proves nothing
    elif report and report.bank.error:
        summary = "The bank cannot be read, so nobody knows whether memories are where they belong."
        fix = f"fleetmem verify --limit {sight.host}"
        yield sight.finding(Name.DRIFT, WARNING, summary, report.bank.error, fix, subject="bank")
    for check in sight.checks:
        fails = check.status is Status.FAIL and not _has_own_alert(sight, check, found)
        if check.status is Status.UNKNOWN or (report and _is_obscured(check, report)):
            yield BlindSpot(sight.host, Name.DRIFT, check.check)
        elif fails or (check.status is Status.WARN and check.check in _WARNINGS_SENT):
            yield sight.finding(
                Name.DRIFT,
                CRITICAL if fails else WARNING,
                f"{check.check}: expected {check.expected}, found {check.actual}.",
                check.evidence,
                check.fix or f"fleetmem verify --limit {sight.host}",
                agent=check.agent,
                subject=check.check,
                excuse="a window" if report and report.window else None,
            )


def _is_obscured(check: Check, report: NodeReport) -> bool:
    """It fails for a reason that has its own alert, and that hides whatever else it might have found."""
    if check.check == "namespace":
        return check.evidence == PARKED
    outage = report.meter.outage
    return outage is not None and check.check in {outage.model, "canary"}


def _has_own_alert(sight: Sight, check: Check, found: set[Name]) -> bool:
    report = sight.seen.report
    if check.check == "saved" or report is None:
        return check.check in ("saved", "sidecar")
    if check.agent is not None or (
        check.check == "journal" and (report.journal.set_aside or report.journal.losses)
    ):
        return False
    return check.check in _NEVER_DRIFT or bool(found & _OWN_ALERTS.get(check.check, set()))


def _failed(sight: Sight, name: str) -> Check | None:
    return next(
        (check for check in sight.checks if check.check == name and check.status is Status.FAIL), None
    )


def _evidence(check: Check | None) -> str:
    return f"{check.actual} ({check.evidence})" if check else ""
