"""Are the agents' own memories in order: their profiles, their memory files and their wikis?"""

import shlex
from collections.abc import Iterator

from fleetmem.alerts.finding import AlertName as Name
from fleetmem.alerts.finding import BlindSpot, Finding, Severity
from fleetmem.alerts.rules.input import RuleInput, RuleResult
from fleetmem.checks.verdict import Status
from fleetmem.wording import ago

# The checks that have an alert of their own: its name, the status that fires it, its severity and its summary.
_ALERTS = {
    "saved": (Name.NOTHING_SAVED, Status.FAIL, Severity.CRITICAL, "The agent talks, with {}."),
    "budget": (Name.MEMORY_NEARLY_FULL, Status.WARN, Severity.WARNING, "It will soon evict memories: {}."),
}


def judge(given: RuleInput) -> Iterator[RuleResult]:
    if given.profiles_unseen:
        summary, fix = "The Hermes profiles cannot be checked.", f"fleetmem verify --limit {given.host}"
        yield given.finding(
            Name.DRIFT, Severity.WARNING, summary, given.profiles_unseen, fix, subject="profiles"
        )
        yield from (
            BlindSpot(given.host, name) for name in (Name.DRIFT, Name.NOTHING_SAVED, Name.MEMORY_NEARLY_FULL)
        )
    for check in (check for check in given.checks if check.check in _ALERTS):
        name, firing, severity, summary = _ALERTS[check.check]
        if check.status is Status.UNKNOWN:
            yield BlindSpot(given.host, name)
        elif check.status is firing:
            summary = summary.format(check.actual)
            yield given.finding(name, severity, summary, check.evidence, check.fix, agent=check.agent)
    yield from _wikis(given)


def _wikis(given: RuleInput) -> Iterator[Finding]:
    for wiki in given.history.wikis:
        if not (wiki.findings or wiki.unread):
            continue
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(wiki.findings.items()))
        yield given.finding(
            Name.WIKI_UNHEALTHY,
            Severity.WARNING,
            f"The wiki {wiki.path} has findings: {counts}."
            if counts
            else f"The wiki {wiki.path} cannot be checked.",
            f"Checked {ago(wiki.at, given.now)}. {wiki.unread or ''}".strip(),
            f"fleetmem wiki check {shlex.quote(wiki.path)} --host {given.host} --stale-days {wiki.stale_days}",
            subject=wiki.path,
            certain=True,
        )
