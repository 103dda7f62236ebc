"""The status page. The template escapes every value, and nothing here builds markup."""

from collections.abc import Sequence
from functools import cache, partial

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from fleetmem import wording
from fleetmem.checks.alert_names import Severity
from fleetmem.checks.verdict import Check, Status
from fleetmem.daemon.observe.host_state import HostState, memories_by_agent
from fleetmem.daemon.observe.spending import spent_on
from fleetmem.daemon.view import FleetView, HostView
from fleetmem.errors import ExitCode
from fleetmem.web import charts

_GRAVEST_FIRST = (Status.FAIL, Status.UNKNOWN, Status.WARN, Status.PASS)
_MARKS = {Status.PASS: "✓", Status.WARN: "!", Status.FAIL: "✗", Status.UNKNOWN: "?"}


def render_page(fleet_view: FleetView, now: float) -> str:
    days = charts.days_shown(now, fleet_view.zone)
    spent = [spent_on(day, fleet_view.spending.values()) for day in days]
    priced = any(day.priced for day in spent)
    labels = [wording.money(day.priced) if priced else f"{day.tokens / 1000:.0f}k" for day in spent]
    age, stale_after = now - (fleet_view.at or now), 3 * fleet_view.interval + 10
    tone, headline = _headline(fleet_view)
    return _template().render(
        fleet_view=fleet_view,
        now=now,
        age=age,
        stale_after=stale_after,
        refresh=min(max(fleet_view.interval / 2, 1), 15),
        tone=tone,
        headline=headline,
        check_names=list(
            dict.fromkeys(check.check for view in fleet_view.hosts for check in view.observed.checks)
        ),
        days=days,
        priced=priced,
        unpriced_tokens=sum(day.unpriced_tokens for day in spent),
        cost_bars=charts.bars(
            [day.priced if priced else day.tokens for day in spent], labels, len(days), 0.35
        ),
        clock=partial(charts.clock_time, zone=fleet_view.zone),
    )


def _headline(fleet_view: FleetView) -> tuple[str, str]:
    """Green only when every host was seen, and found well."""
    if fleet_view.at is None and not fleet_view.alerts:
        return "idle", "Taking the first look"
    if fleet_view.alerts:
        critical = any(alert.finding.severity is Severity.CRITICAL for alert in fleet_view.alerts)
        return "fail" if critical else "warn", f"{wording.counted(len(fleet_view.alerts), 'alert')} firing"
    doubtful = [
        view
        for view in fleet_view.hosts
        if view.state.exit_code is not ExitCode.OK
        or any(c.status is Status.FAIL for c in view.observed.checks)
        or (view.state is HostState.SERVING and any(c.status is Status.UNKNOWN for c in view.observed.checks))
    ]
    if count := len(doubtful) + len(fleet_view.unseen):
        return "warn", f"{wording.counted(count, 'host')} not confirmed well"
    if fleet_view.sending_problems:
        return "warn", "Alerts cannot be sent"
    if all(view.state in (HostState.NOT_APPLIED, HostState.STOPPED) for view in fleet_view.hosts):
        return "idle", "No host is running"
    return "pass", "All is well"


def _gravest(checks: Sequence[Check], name: str) -> Check | None:
    named = (check for check in checks if check.check == name)
    return min(named, key=lambda check: _GRAVEST_FIRST.index(check.status), default=None)


def _state_tone(view: HostView) -> str:
    if view.state.exit_code is not ExitCode.OK:
        return "fail"
    return "pass" if view.state is HostState.SERVING else "idle"


@cache
def _template() -> Template:
    environment = Environment(
        loader=PackageLoader("fleetmem.web", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        charts=charts,
        marks=_MARKS,
        gravest=_gravest,
        state_tone=_state_tone,
        memories_by_agent=memories_by_agent,
        span=wording.span,
        ago=wording.ago,
        counted=wording.counted,
    )
    return environment.get_template("page.html")
