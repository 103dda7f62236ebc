"""Are memories being stored, honestly and in time, and can they be recalled?"""

import shlex
from collections.abc import Iterator
from functools import partial
from statistics import median

from fleetmem.alerts.finding import REFUSED, BlindSpot, Finding
from fleetmem.alerts.rules.input import RuleInput, RuleResult
from fleetmem.checks.alert_names import AlertName as Name
from fleetmem.checks.alert_names import Severity
from fleetmem.checks.journal import misaddressed
from fleetmem.protocol.report import NodeReport
from fleetmem.wording import ago, counted, money, span

_CAP_OWNERS = {
    "fleetmem": (
        "fleetmem's own cap",
        "Raise sidecar.llm.{setting} or set thinking.write to false, then `fleetmem apply --limit {host}`",
    ),
    "gateway": (
        "the gateway's cap, which is below what was asked for",
        "Raise the output limit at the gateway",
    ),
    "model": (
        "the model's own limit",
        "Set sidecar.llm.thinking.write to false or choose another model, then `fleetmem apply --limit {host}`",
    ),
}


def judge(given: RuleInput, report: NodeReport) -> Iterator[RuleResult]:
    for rule in (_spend_limits, _too_fast, _token_cap, _parked, _backlog, _recall):
        yield from rule(given, report)
    yield from _probes(given)


def _spend_limits(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    host = given.host
    for reached in report.meter.limits_reached:
        whose, key = ("agent", f"agents.{reached.agent}") if reached.agent else ("host", f"hosts.{host}")
        yield given.warning(
            Name.SPEND_LIMIT_REACHED,
            f"The {whose} has spent {money(reached.spent)} today; its limit is {money(reached.limit)}. "
            "Its writes and digests wait for the next day, and recall goes on.",
            f"Nothing is lost: the journal holds {counted(report.journal.queued, 'write')}. "
            f"Delivery resumes in {span(reached.resumes_at - report.at)}.",
            f"`fleetmem cost --days 1 --limit {host}` shows on what. "
            f"To go on today, raise {key}.spend_limit, then `fleetmem apply --limit {host}`.",
            agent=reached.agent,
            certain=True,
        )


def _too_fast(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    times, host = given.history.times, given.host
    if not times.too_fast or not given.usual:
        return
    lately = median(seconds for _, seconds in times.recent)
    usual = median(given.usual[work] for work, _ in times.recent)
    named = report.meter.llm and report.meter.llm.named
    yield given.critical(
        Name.WRITES_TOO_FAST,
        f"Writes take {span(lately)} in place of the usual {span(usual)}: another model may be answering.",
        f"The last took {', '.join(span(seconds) for _, seconds in times.recent)}. "
        f"The model asked for is {report.spec.sidecar.llm.model}; the gateway names {named or 'none'}.",
        f"Run `fleetmem verify --deep --limit {host}` and check the gateway's routing. "
        f"If the speed is right: `fleetmem alerts rebaseline {host}`.",
        certain=True,
    )


def _token_cap(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    if (hits := given.history.cap_hits) is None:
        return
    hit = hits.gravest
    whose, remedy = _CAP_OWNERS[hit.owner]
    if hit.recovered:
        severity, outcome = Severity.WARNING, "A retry with a higher cap got the whole answer."
        fix = remedy.format(host=given.host, setting="min_output_tokens") + "."
    else:
        severity, outcome = Severity.CRITICAL, "No retry got a whole answer."
        fix = remedy.format(host=given.host, setting="max_output_tokens")
        fix += ". Then see `fleetmem writes list`, and retry what is parked."
    summary = f"The model ran out of output tokens at {hit.cap}: {whose}. {outcome}"
    stage = f"{hit.stage} of {hit.agent}" if hit.agent else hit.stage
    evidence = f"Stage {stage}, {ago(hits.happened_at, report.at)}; {counted(hits.count, 'hit')} in all."
    yield given.finding(Name.TOKEN_CAP_HIT, severity, summary, evidence, fix, certain=True)


def _parked(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    parked, strays = report.journal.parked, report.journal.parked_undeclared
    if not parked:
        return
    reasons = [f"No agent has the namespace of {misaddressed(report.journal)}."] if strays else []
    if parked > strays:
        reasons.append(f"The latest failure: {given.history.parked_because or 'the list gives it.'}")
    known = report.journal.misaddressed
    write = known[0].id if parked == len(known) == 1 else "ID"
    retry = f"fleetmem writes retry {write}" + " --agent AGENT" * bool(strays)
    summary = f"{counted(parked, 'write')} parked: kept in the journal, and in no agent's memory."
    fix = f"`fleetmem writes list --limit {given.host}`, then `{retry}` or `fleetmem writes drop {write}`."
    yield given.warning(Name.WRITE_PARKED, summary, " ".join(reasons), fix, certain=True)


def _backlog(given: RuleInput, report: NodeReport) -> Iterator[RuleResult]:
    journal, history, age = report.journal, given.history, given.limits.backlog.age.total_seconds()
    fix = f"fleetmem writes list --limit {given.host}; fleetmem logs {given.host}"
    if journal.refusing:
        summary = "The gate turns writes away, so they are being lost."
        yield given.critical(Name.WRITES_BACKLOG, summary, journal.refusing, fix, subject=REFUSED)
    elif journal.refusals and history.refused_since_last_look:
        summary = "The gate turned writes away, so they were lost. It has room again."
        last = ago(journal.refusals.last_at, report.at)
        evidence = f"{journal.refusals.count} since the node started, the last {last}."
        yield given.critical(Name.WRITES_BACKLOG, summary, evidence, fix, subject=REFUSED, certain=True)
    if journal.oldest_queued_at is None or report.at - journal.oldest_queued_at < age:
        return
    oldest, which = journal.oldest_queued_at, "The oldest"
    if report.meter.limits_reached:  # what a limit holds waits by design, and spend_limit_reached says so
        if journal.oldest_unheld_at is None or report.at - journal.oldest_unheld_at < age:
            yield BlindSpot(given.host, Name.WRITES_BACKLOG, "")
            return
        oldest, which = journal.oldest_unheld_at, "The oldest that no spend limit holds"
    excuse = None
    if report.window:
        excuse = "a window"
    elif history.queue and history.queue.shrinking:
        excuse = "the queue is draining"
    elif history.troubled_at is not None and given.now - history.troubled_at < age:
        excuse = "catching up after an interruption"
    summary = f"The journal holds {counted(journal.queued, 'write')} that agents cannot recall yet."
    evidence = f"{which} has waited {span(report.at - oldest)}."
    yield given.warning(Name.WRITES_BACKLOG, summary, evidence, fix, excuse=excuse)


def _recall(given: RuleInput, report: NodeReport) -> Iterator[Finding]:
    limits, failed = given.limits.recall, len(given.history.failed_recalls)
    if failed >= limits.failures:
        yield given.critical(
            Name.RECALL_FAILING,
            "Searches fail although the runner serves, so agents recall by words alone.",
            f"The gate answered {failed} by words within {span(limits.within.total_seconds())}, "
            f"the last {ago(report.searches.last_degraded_at, report.at)}.",
            f"fleetmem logs {given.host}; fleetmem verify --deep --limit {given.host}",
            certain=True,
            excuse=given.window_excuse,
        )


def _probes(given: RuleInput) -> Iterator[Finding]:
    probed = given.history.probed
    if probed is None:
        return
    failing = partial(given.warning, Name.RECALL_FAILING, subject="probes", certain=True)
    fix = f"fleetmem probe {shlex.quote(probed.suite)} --limit {given.host}"
    for agent in dict.fromkeys(agent for agent, _ in probed.failed):
        lines = [str(line) for whose, line in probed.failed if whose == agent]
        summary = f"The daily probe has {counted(len(lines), 'wrong answer')}."
        evidence = f"{probed.suite}, line {', '.join(lines)}, asked {ago(probed.at, given.now)}."
        yield failing(summary, evidence, fix, agent=agent)
    if probed.unanswered:
        yield failing("The daily probe could not put its questions.", probed.unanswered, fix)
