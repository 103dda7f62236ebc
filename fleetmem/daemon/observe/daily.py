"""A host's daily checks: the questions of its probe suite, and its wikis."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from fleetmem.alerts.history import ProbeRun, WikiCheckRun
from fleetmem.checks.verdict import Status
from fleetmem.controller.fleet import Fleet
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import BadInputError, FleetmemError
from fleetmem.inventory.model import Host

if TYPE_CHECKING:
    from fleetmem.hermes.spec import WikiSpec


_WHEN_WELL = 86400.0
_WHEN_FAILING = 3600.0  # so that the resolve does not take a day


def is_due_again(last_at: float, now: float, *, failing: bool) -> bool:
    return abs(now - last_at) >= (_WHEN_FAILING if failing else _WHEN_WELL)


def probed(fleet: Fleet, host: Host, suite: Path, last: ProbeRun | None, now: float) -> ProbeRun | None:
    """The last result, unless a new one is due. An edit of the suite makes one due."""
    edition = f"{suite} {suite.stat().st_mtime_ns if suite.exists() else 'missing'}"
    failing = bool(last and (last.failed or last.unanswered))
    if last and last.edition == edition and not is_due_again(last.at, now, failing=failing):
        return last
    from fleetmem.probe.ask import run_probes
    from fleetmem.probe.suite import load_suite

    try:
        outcomes = run_probes(fleet, load_suite(suite, fleet.inventory), [host])
    except BadInputError as error:
        return ProbeRun(at=now, edition=edition, suite=str(suite), unanswered=str(error))
    unknown = next((o.verdict.reasons for o in outcomes if o.verdict.status is Status.UNKNOWN), None)
    # Only line numbers are kept: a question and its answer are as private as the memory.
    failed = tuple((o.probe.agent, o.probe.line) for o in outcomes if o.verdict.status is Status.FAIL)
    unanswered = None if unknown is None else "; ".join(unknown)
    return ProbeRun(at=now, edition=edition, suite=str(suite), failed=failed, unanswered=unanswered)


def checked_wikis(
    link: NodeLink,
    wikis: Iterable["WikiSpec"],
    earlier: Sequence[WikiCheckRun],
    state_folder: Path,
    now: float,
) -> tuple[WikiCheckRun, ...]:
    """Each one's last result, unless a new one is due. Agents that share a vault share its result."""
    known = {(last.path, last.stale_days): last for last in earlier}
    results = []
    for wiki in {wiki.path: wiki for wiki in wikis}.values():
        last = known.get((wiki.path, wiki.stale_days))
        if last is None or is_due_again(last.at, now, failing=bool(last.findings or last.unread)):
            last = _check_wiki(link, wiki, state_folder, now)
        results.append(last)
    return tuple(results)


def _check_wiki(link: NodeLink, wiki: "WikiSpec", state_folder: Path, now: float) -> WikiCheckRun:
    from fleetmem.controller.wikis import open_on_host
    from fleetmem.wiki.check import check_vault

    blank = WikiCheckRun(at=now, path=wiki.path, stale_days=wiki.stale_days)
    try:
        today = datetime.fromtimestamp(now).astimezone().date()
        report = check_vault(*open_on_host(link, wiki.path, state_folder), today, wiki.stale_days)
    except FleetmemError as error:
        return blank.model_copy(update={"unread": str(error)})
    # Only counts are kept: a page's name is as private as a memory.
    findings = dict(Counter(finding.kind.value for finding in report.findings))
    unread = f"Files or folders that cannot be read: {len(report.unread)}." if report.unread else None
    return blank.model_copy(update={"pages": report.pages, "findings": findings, "unread": unread})
