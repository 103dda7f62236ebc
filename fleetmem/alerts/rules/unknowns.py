"""`cannot_check`: unknown is not healthy, so what stays unknown for long is an alert of its own."""

from collections.abc import Callable, Iterator, Sequence

from fleetmem.alerts.finding import BlindSpot, Finding
from fleetmem.alerts.rules.input import RuleInput, RuleResult
from fleetmem.checks.alert_names import AlertName as Name
from fleetmem.checks.alert_names import Severity
from fleetmem.checks.definition import Need
from fleetmem.checks.host import checks_needing
from fleetmem.checks.verdict import Status
from fleetmem.wording import span

DEEP_LOOK = "deep_look"
_DEEP_CHECKS = checks_needing(Need.DEEP_LOOK)
_HOST = "host"  # the subject when no single check is to blame
_EXPLAIN_ALL = {Name.HOST_DOWN, Name.SIDECAR_DOWN, Name.SECRETS_MISSING}  # when they are critical
_EXPLAIN_SOME = {
    Name.VAULT_DOWN: checks_needing(Need.SECRETS),
    Name.SECRETS_MISSING: checks_needing(Need.SECRETS),
    Name.GATEWAY_DOWN: {DEEP_LOOK, *_DEEP_CHECKS, *checks_needing(Need.GATEWAY)},
    Name.SPEND_LIMIT_REACHED: {DEEP_LOOK, *_DEEP_CHECKS},
}


def unknowns(given: RuleInput, verdicts: Sequence[RuleResult]) -> Iterator[Finding]:
    """All that is unknown at this moment. `lasting` decides what has been so for long enough."""
    host, window = given.host, given.window_excuse  # a window that is stuck raises sidecar_down
    checks = [check for check in given.checks if check.status is Status.UNKNOWN]
    for check in checks:
        found = _unknown(host, check.check, f"The {check.check} check has been unknown", check.evidence)
        yield found.model_copy(update={"agent": check.agent, "excuse": window, "fix": check.fix or found.fix})
    if not checks and (spots := [verdict for verdict in verdicts if isinstance(verdict, BlindSpot)]):
        names = ", ".join(dict.fromkeys(spot.name or "any alert" for spot in spots))
        found = _unknown(host, _HOST, "The host has not been seen whole", f"Not judged: {names}.")
        yield found.model_copy(update={"excuse": window})
    if given.deep_look_problem:
        found = _unknown(host, DEEP_LOOK, "The deep look has been overdue", given.deep_look_problem)
        fix = f"fleetmem verify --deep --limit {host}"
        yield found.model_copy(update={"excuse": "a pause" if given.paused else window, "fix": fix})


def observation_not_ended(host: str) -> Finding:
    return _unknown(host, _HOST, "A look at the host has not ended", "It neither answers nor times out.")


def lasting(
    earlier: Sequence[Finding],
    verdicts: Sequence[RuleResult],
    firing: Sequence[Finding],
    after: Callable[[str], float],
    now: float,
) -> tuple[list[Finding], list[Finding]]:
    """The unknowns to remember, each with when it `began`; and the alerts for those that have lasted."""
    findings = [verdict for verdict in verdicts if isinstance(verdict, Finding)]
    spots = [verdict for verdict in verdicts if isinstance(verdict, BlindSpot)]
    causes = [cause for cause in (*findings, *firing) if cause.name is not Name.CANNOT_CHECK]
    current = {finding.key: finding for finding in findings if finding.name is Name.CANNOT_CHECK}
    unseen = {old.key: old for old in earlier if any(spot.covers(old) for spot in spots)}
    began, fired = {old.key: old.began for old in earlier}, {finding.key for finding in firing}
    remembered, raised = [], []
    for key, unknown in (unseen | current).items():
        # When its cause ends, it gets its full time to become known again.
        if key not in fired and any(_explains(cause, unknown) for cause in causes):
            continue
        if unknown.excuse and key not in began:
            continue
        since = min(began.get(key) or now, now)
        remembered.append(unknown.model_copy(update={"began": since}))
        is_long = not unknown.excuse and now - since >= after(unknown.hosts[0])
        if key in current and (is_long or key in fired):
            summary = f"{unknown.summary} for {span(now - since)}."
            raised.append(unknown.model_copy(update={"summary": summary}))
    return remembered, raised


def _explains(cause: Finding, unknown: Finding) -> bool:
    if unknown.host not in cause.hosts:
        return False
    if cause.name in _EXPLAIN_ALL and cause.severity is Severity.CRITICAL:
        return True
    if unknown.subject == _HOST:
        return cause.name in _EXPLAIN_SOME or (cause.name, cause.subject) == (Name.DRIFT, "profiles")
    if cause.agent not in (None, unknown.agent):
        return False
    if (cause.name, cause.subject) == (Name.DRIFT, "bank"):
        return unknown.subject in checks_needing(Need.BANK)
    told_already = bool(unknown.evidence) and unknown.evidence in cause.evidence
    return told_already or unknown.subject in _EXPLAIN_SOME.get(cause.name, ())


def _unknown(host: str, subject: str, summary: str, evidence: str) -> Finding:
    return Finding(
        name=Name.CANNOT_CHECK,
        severity=Severity.WARNING,
        host=host,
        subject=subject,
        summary=summary,
        evidence=evidence,
        fix=f"fleetmem verify --limit {host}",
    )
