"""The daily probe: a suite's questions, put to one host."""

from pathlib import Path

from fleetmem.alerts.history import ProbeRun
from fleetmem.checks.verdict import Status
from fleetmem.controller.fleet import Fleet
from fleetmem.errors import BadInputError
from fleetmem.inventory.model import Host

_WHEN_WELL = 86400.0
_WHEN_FAILING = 3600.0  # so that the resolve does not take a day


def is_due_again(last_at: float, now: float, *, failing: bool) -> bool:
    """Of any daily check."""
    return abs(now - last_at) >= (_WHEN_FAILING if failing else _WHEN_WELL)


def is_due(last: ProbeRun | None, edition: str, now: float) -> bool:
    if last is None or last.edition != edition:
        return True
    return is_due_again(last.at, now, failing=bool(last.failed or last.unanswered))


def probed(fleet: Fleet, host: Host, suite: Path, last: ProbeRun | None, now: float) -> ProbeRun | None:
    """The last result, unless a new one is due. An edit of the suite makes one due."""
    edition = f"{suite} {suite.stat().st_mtime_ns if suite.exists() else 'missing'}"
    if not is_due(last, edition, now):
        return last
    from fleetmem.probe.ask import run_probes
    from fleetmem.probe.suite import load_suite

    try:
        outcomes = run_probes(fleet, load_suite(suite, fleet.inventory), [host])
    except BadInputError as error:
        return ProbeRun(at=now, edition=edition, suite=str(suite), unanswered=str(error))
    unknown = next((o.verdict.reasons for o in outcomes if o.verdict.status is Status.UNKNOWN), None)
    # Only line numbers are kept: a question and its answer are as private as the memory.
    return ProbeRun(
        at=now,
        edition=edition,
        suite=str(suite),
        failed=tuple((o.probe.agent, o.probe.line) for o in outcomes if o.verdict.status is Status.FAIL),
        unanswered=None if unknown is None else "; ".join(unknown),
    )
