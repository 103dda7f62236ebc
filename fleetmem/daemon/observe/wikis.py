"""The daily check of the wikis on one host."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from fleetmem.alerts.history import WikiCheckRun
from fleetmem.controller.transport.link import NodeLink
from fleetmem.daemon.observe.probes import is_due_again
from fleetmem.errors import FleetmemError

if TYPE_CHECKING:
    from fleetmem.hermes.spec import WikiSpec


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
            last = _check(link, wiki, state_folder, now)
        results.append(last)
    return tuple(results)


def _check(link: NodeLink, wiki: "WikiSpec", state_folder: Path, now: float) -> WikiCheckRun:
    from fleetmem.wiki.check import check_vault, open_on_host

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
