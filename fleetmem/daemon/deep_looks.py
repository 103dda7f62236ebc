"""The deep look: what only `verify --deep` can see. It costs tokens, so it is rationed.

The node keeps the results, and they come back as ordinary checks.
"""

import threading
from collections.abc import Callable

from fleetmem.alerts.rules.unknowns import DEEP_CHECKS
from fleetmem.checks.verdict import Status
from fleetmem.controller.fleet import Fleet
from fleetmem.daemon.background import described
from fleetmem.daemon.state.state import DeepLookAttempt, State
from fleetmem.daemon.view import HostView
from fleetmem.inventory.alert_policy import Thresholds
from fleetmem.protocol.report import NodeReport, NodeState
from fleetmem.protocol.requests import RunCanary

_REPEATS_AFTER = (1800.0, 4 * 3600.0)  # a look that went badly, so that a mended fault resolves the same day


def next_attempt(
    view: HostView, last: DeepLookAttempt | None, limits: Thresholds, now: float
) -> DeepLookAttempt | None:
    """The attempt that is due now, if any."""
    report = view.look.seen.report
    if report is None or limits.deep_look is None or _obstacle(view, report):
        return None
    period = limits.deep_look.total_seconds()
    # The node's record counts too: `verify --deep` may have looked, or the controller lost its state.
    moments = (_made_at(report) + view.look.skew, last.at if last else 0.0)
    waited = now - max(
        (at for at in moments if at < now + period), default=0.0
    )  # the clock may have been wrong
    if waited >= period:
        return DeepLookAttempt(at=now, previous=report.last_deep_look_at)
    repeats = last.repeats if last else 0
    went_badly = _came_to_nothing(last, report) or any(
        check.check in DEEP_CHECKS and check.status in (Status.FAIL, Status.UNKNOWN)
        for check in view.look.checks
    )
    if went_badly and repeats < len(_REPEATS_AFTER) and waited >= _REPEATS_AFTER[repeats]:
        return DeepLookAttempt(at=now, previous=report.last_deep_look_at, repeats=repeats + 1)
    return None


def why_overdue(view: HostView, last: DeepLookAttempt | None, limits: Thresholds) -> str | None:
    """None also when a look is due and nothing stands in its way."""
    report = view.look.seen.report
    if report is None or limits.deep_look is None:
        return None
    if report.at - _made_at(report) < limits.deep_look.total_seconds():
        return None
    if last and _came_to_nothing(last, report):
        return last.error or "It was asked for, and the node has recorded no result."
    return _obstacle(view, report)


def _made_at(report: NodeReport) -> float:
    """The first `apply` has tried the models, so it stands for the first look."""
    return report.last_deep_look_at or report.installed_at


def _came_to_nothing(last: DeepLookAttempt | None, report: NodeReport) -> bool:
    return last is not None and last.previous == report.last_deep_look_at


def _obstacle(view: HostView, report: NodeReport) -> str | None:
    if "last_deep_look_at" not in report.model_fields_set:
        return f"Its node, fleetmem {report.release}, is too old for it. `fleetmem apply` upgrades the node."
    if view.pause or view.history.left_alone:
        return "The host is paused or stopped."
    if report.window or report.state is not NodeState.SERVING:
        return f"The node's state is {report.state}."
    if view.look.seen.rollback_point:
        return "An `apply` is under way, or was interrupted."
    if report.meter.outage:
        return "The model gateway is not serving."
    if any(limit.agent is None for limit in report.meter.limits_reached):
        return "The host has reached its spend limit."
    return None


class DeepLooks:
    """One host at a time, since hosts that were applied together fall due together, often on one gateway."""

    def __init__(self, state: State, fleet: Callable[[], Fleet], clock: Callable[[], float]) -> None:
        self._state, self._fleet, self._clock = state, fleet, clock
        self._turn = threading.Lock()

    def make(self, name: str, attempt: DeepLookAttempt) -> None:
        with self._turn:
            fleet = self._fleet()
            if name not in fleet.inventory.hosts or name in self._state.pauses_at(self._clock()):
                return
            self._state.deep_looks.put(attempt, name)  # first, so that no crash has it paid for again
            try:
                result = fleet.link(fleet.inventory.hosts[name]).call(RunCanary())
                error = result.evidence if result.passed is None else None
            except Exception as failure:  # noqa: BLE001 - it becomes the evidence of cannot_check
                error = described(failure)
            self._state.deep_looks.put(attempt.model_copy(update={"error": error}), name)
