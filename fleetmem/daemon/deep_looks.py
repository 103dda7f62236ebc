"""When a deep look is due. It sees what only `verify --deep` can. It costs tokens, so it is rationed.

The node keeps the results, and they come back as ordinary checks.
"""

from fleetmem.checks.definition import Need
from fleetmem.checks.host import checks_needing
from fleetmem.checks.verdict import Status
from fleetmem.daemon.state.state import DeepLookAttempt
from fleetmem.daemon.view import HostView
from fleetmem.protocol.report import NodeReport, NodeState

_REPEATS_AFTER = (1800.0, 4 * 3600.0)  # one that went badly, so that a mended fault resolves the same day


def next_attempt(view: HostView, last: DeepLookAttempt | None, now: float) -> DeepLookAttempt | None:
    """The attempt that is due now, if any."""
    report = view.report
    if report is None or view.limits.deep_look is None or _obstacle(view, report):
        return None
    period = view.limits.deep_look.total_seconds()
    # The node's record counts too: `verify --deep` may have run, or the controller lost its state.
    moments = (_made_at(report) + view.observed.skew, last.at if last else 0.0)
    # A moment far ahead means that the clock was wrong.
    waited = now - max((at for at in moments if at < now + period), default=0.0)
    if waited >= period:
        return DeepLookAttempt(at=now, previous=report.last_deep_look_at)
    repeats = last.repeats if last else 0
    went_badly = _came_to_nothing(last, report) or any(
        check.check in checks_needing(Need.DEEP_LOOK) and check.status in (Status.FAIL, Status.UNKNOWN)
        for check in view.observed.checks
    )
    if went_badly and repeats < len(_REPEATS_AFTER) and waited >= _REPEATS_AFTER[repeats]:
        return DeepLookAttempt(at=now, previous=report.last_deep_look_at, repeats=repeats + 1)
    return None


def why_overdue(view: HostView, last: DeepLookAttempt | None) -> str | None:
    """None also when one is due and nothing stands in its way."""
    report = view.report
    if report is None or view.limits.deep_look is None:
        return None
    if report.at - _made_at(report) < view.limits.deep_look.total_seconds():
        return None
    if last and _came_to_nothing(last, report):
        return last.error or "It was asked for, and the node has recorded no result."
    return _obstacle(view, report)


def _made_at(report: NodeReport) -> float:
    """The first `apply` has tried the models, so it stands for the first deep look."""
    return report.last_deep_look_at or report.installed_at


def _came_to_nothing(last: DeepLookAttempt | None, report: NodeReport) -> bool:
    return last is not None and last.previous == report.last_deep_look_at


def _obstacle(view: HostView, report: NodeReport) -> str | None:
    if "last_deep_look_at" not in report.model_fields_set:
        return f"Its node, fleetmem {report.release}, is too old for it. `fleetmem apply` upgrades the node."
    if view.is_paused or view.is_out_of_service:
        return "The host is paused or stopped."
    if report.window or report.state is not NodeState.SERVING:
        return f"The node's state is {report.state}."
    if view.observed.seen.rollback_point:
        return "An `apply` is under way, or was interrupted."
    if report.meter.outage:
        return "The model gateway is not serving."
    if any(limit.agent is None for limit in report.meter.limits_reached):
        return "The host has reached its spend limit."
    return None
