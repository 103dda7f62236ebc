"""The alerts that checks raise, each as its definition says."""

from collections.abc import Iterator
from functools import cache

from fleetmem.alerts.finding import BlindSpot
from fleetmem.alerts.rules.input import RuleInput, RuleResult
from fleetmem.checks.alert_names import AlertName, Severity
from fleetmem.checks.definition import CheckDefinition, Drift
from fleetmem.checks.host import HOST_CHECKS
from fleetmem.checks.process import check_sidecar
from fleetmem.checks.verdict import Check, Status
from fleetmem.protocol.report import NodeState

_OF_HOSTS = {check.name: check.definition for check in HOST_CHECKS}


@cache
def _of_profiles() -> dict[str, CheckDefinition]:
    from fleetmem.hermes.checks import PROFILE_CHECKS  # late: a fleet may have no profiles

    return {check.name: check.definition for check in PROFILE_CHECKS}


def _definition(check: Check) -> CheckDefinition:
    """Where a host and a profile share a name, the host's serves: an agent's failure is `drift` under either."""
    return _OF_HOSTS.get(check.check) or _of_profiles()[check.check]


def own_alerts(given: RuleInput) -> Iterator[RuleResult]:
    if given.profiles_unseen:
        summary, fix = "The Hermes profiles cannot be checked.", f"fleetmem verify --limit {given.host}"
        yield given.warning(AlertName.DRIFT, summary, given.profiles_unseen, fix, subject="profiles")
        unseen = (definition.raises.name for definition in _of_profiles().values() if definition.raises)
        yield from (BlindSpot(given.host, name) for name in (AlertName.DRIFT, *unseen))
    for check in given.checks:
        alert = _definition(check).raises
        if alert and check.status is Status.UNKNOWN:
            yield BlindSpot(given.host, alert.name)
        elif alert and check.status is alert.on:
            summary = alert.summary.format(check.actual)
            yield given.finding(
                alert.name, alert.severity, summary, check.evidence, check.fix, agent=check.agent
            )


def drift(given: RuleInput, found: set[AlertName]) -> Iterator[RuleResult]:
    """`found` is what the other rules have found on this host."""
    report, verify = given.seen.report, f"fleetmem verify --limit {given.host}"
    if report and report.state is not NodeState.SERVING:
        # With no runner to ask, a check that is missing proves nothing.
        yield BlindSpot(given.host, AlertName.DRIFT)
    elif report and report.bank.error:
        summary = "The bank cannot be read, so nobody knows whether memories are where they belong."
        yield given.warning(AlertName.DRIFT, summary, report.bank.error, verify, subject="bank")
    for check in given.checks:
        definition = _definition(check)
        fails = check.status is Status.FAIL and not _is_told_otherwise(given, check, found)
        if check.status is Status.UNKNOWN or (report and definition.obscured(check, report)):
            yield BlindSpot(given.host, AlertName.DRIFT, check.check)
        elif fails or (check.status is Status.WARN and definition.drift is Drift.ON_WARNING):
            yield given.finding(
                AlertName.DRIFT,
                Severity.CRITICAL if fails else Severity.WARNING,
                f"{check.check}: expected {check.expected}, found {check.actual}.",
                check.evidence,
                check.fix or verify,
                agent=check.agent,
                subject=check.check,
                excuse=given.window_excuse,
            )


def _is_told_otherwise(given: RuleInput, failed: Check, found: set[AlertName]) -> bool:
    report, definition = given.seen.report, _definition(failed)
    if definition.raises:
        return definition.raises.on is Status.FAIL
    if report is None:  # of the rules for a host, only that for its sidecar works without a node
        return failed.check == check_sidecar.name
    if failed.agent is not None or definition.drifts_anyway(report):
        return False
    return definition.drift is Drift.NEVER or not found.isdisjoint(definition.alerts)
