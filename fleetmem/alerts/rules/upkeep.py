"""Do the digests and snapshots happen, is there room for them, and are the wikis in order?"""

import shlex
from collections.abc import Iterator

from fleetmem.alerts.finding import Finding
from fleetmem.alerts.rules.input import RuleInput
from fleetmem.checks.alert_names import AlertName as Name
from fleetmem.checks.alert_names import Severity
from fleetmem.protocol.report import NodeReport
from fleetmem.protocol.spec import Mode
from fleetmem.protocol.windows import Outcome, SpaceNeeded, WindowRecord
from fleetmem.wording import ago, size, span


def judge(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    for rule in (_digest_failed, _overdue, _disk):
        yield from rule(given, report)


def held_back_at(digest: WindowRecord | None) -> float | None:
    """When it started, if some agent's digest had to wait. Only a spend limit skips a single agent."""
    if digest is None or not digest.ok:
        return None
    return digest.started if any(agent.outcome is Outcome.SKIPPED for agent in digest.agents) else None


def _digest_failed(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    last = report.last_digest
    if last and last.ended is not None and not last.ok:
        summary = f"The digest of {ago(last.started, report.at)} ended as {last.outcome}."
        reasons = [last.reason, *(f"{agent.agent}: {agent.reason}" for agent in last.agents if agent.reason)]
        evidence = "; ".join(reason for reason in reasons if reason) or f"Window {last.id}."
    elif given.digest_problem:
        summary, evidence = "The scheduled digest did not go through.", given.digest_problem
    else:
        return
    fix = f"Mend the cause (`fleetmem logs {given.host}`), then `fleetmem digest --limit {given.host}`."
    yield given.warning(Name.DIGEST_FAILED, summary, evidence, fix, certain=True)


def _overdue(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    owed = [(Name.BACKUP_OVERDUE, "snapshot", "backup", report.last_snapshot_at)]
    if report.spec.sidecar.mode is Mode.ULTRA:
        last_good = held_back_at(report.last_digest) or report.last_good_digest_at
        owed.append((Name.DIGEST_OVERDUE, "good digest", "digest", last_good))
    for name, what, command, last in owed:
        late = report.at - given.slot_after(report.installed_at if last is None else last)
        if late >= given.limits.overdue.total_seconds():
            yield given.warning(
                name,
                f"A {what} was due {span(late)} ago, and there has been none since.",
                f"The last {what}: {ago(last, report.at)}.",
                f"fleetmem history --limit {given.host}; fleetmem {command} --limit {given.host}",
                excuse="a pause" if given.paused else given.window_excuse,
            )


def _disk(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    disk, free_mb = report.disk, given.limits.disk.free_mb
    space = SpaceNeeded(disk.bank_size)
    needed = space.to_avoid_alert(free_mb)
    if disk.free < needed:
        yield given.finding(
            Name.DISK_LOW,
            Severity.CRITICAL if disk.free < space.to_avoid_critical_alert(free_mb) else Severity.WARNING,
            f"Only {size(disk.free)} of {size(disk.total)} is free.",
            f"The bank takes {size(disk.bank_size)}; the journal and the snapshots need {size(needed)} free.",
            f"Free some space on {given.host}, or lower `keep` in policies/backup.yaml.",
        )


def wikis(given: RuleInput) -> Iterator[Finding]:
    for wiki in given.history.wikis:
        if not (wiki.findings or wiki.unread):
            continue
        counts = ", ".join(f"{count} {kind}" for kind, count in sorted(wiki.findings.items()))
        state = f"has findings: {counts}" if counts else "cannot be checked"
        yield given.warning(
            Name.WIKI_UNHEALTHY,
            f"The wiki {wiki.path} {state}.",
            f"Checked {ago(wiki.at, given.now)}. {wiki.unread or ''}".strip(),
            f"fleetmem wiki check {shlex.quote(wiki.path)} --host {given.host} --stale-days {wiki.stale_days}",
            subject=wiki.path,
            certain=True,
        )
