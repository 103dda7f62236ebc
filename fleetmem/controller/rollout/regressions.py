"""Judges whether a change has made a host worse. Pure."""

from collections.abc import Collection, Iterable

from fleetmem.checks.host import check_host, unsteady_checks
from fleetmem.checks.journal import NEVER_LOST
from fleetmem.checks.process import check_sidecar
from fleetmem.checks.verdict import Check, Status
from fleetmem.protocol.observation import Observation, RollbackPoint
from fleetmem.protocol.report import NodeState

_BAD = (Status.FAIL, Status.UNKNOWN)


def rollback_point_from(seen: Observation) -> RollbackPoint | None:
    """None for a host that was never applied. An interrupted `apply` has already noted the last good state."""
    if seen.rollback_point or seen.installation is None:
        return seen.rollback_point
    report = seen.report
    excused = unsteady_checks(report) if report else set()
    checks = check_host(seen.installation.spec, seen)
    sound = {_name(check) for check in checks if check.status not in _BAD and check.check not in excused}
    # A node that is down, or waits for its secrets, gives no sign that a runner could not serve.
    if report is None or report.state not in (NodeState.BLOCKED, NodeState.RESTARTING):
        sound.add(check_sidecar.name)
    return RollbackPoint(
        applied=seen.installation,
        launch=seen.launch,
        sound=tuple(sorted(sound)),
        llm_seen=report.meter.llm if report else None,
        embedder_seen=report.meter.embedder if report else None,
    )


def faults(checks: Iterable[Check]) -> list[Check]:
    return [check for check in checks if check.status in _BAD]


def regressions(sound: Collection[str], checks: Iterable[Check]) -> list[Check]:
    """The checks that were sound, and now fail or are unknown; those that fail come first."""
    # A lost journal is no change's doing, and going back to a node that cannot see the loss would hide it.
    worse = [check for check in faults(checks) if _name(check) in sound and check.expected != NEVER_LOST]
    return sorted(worse, key=lambda check: check.status is not Status.FAIL)


def described(check: Check) -> str:
    verb = "fails" if check.status is Status.FAIL else "is unknown"
    return f"`{check.check}` {verb}: {check.actual} ({check.evidence})"


def _name(check: Check) -> str:
    return f"{check.check} of {check.agent}" if check.agent else check.check
