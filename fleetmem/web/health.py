"""What is not well, in words. The headline is green only when this finds nothing. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, tzinfo
from enum import StrEnum
from typing import NamedTuple

from fleetmem.alerts.finding import Silence
from fleetmem.alerts.lifecycle import Alert
from fleetmem.checks.alert_names import Severity
from fleetmem.checks.verdict import Check, Status
from fleetmem.daemon.observe.host_state import HostState
from fleetmem.daemon.view import FleetView, HostView
from fleetmem.errors import ExitCode
from fleetmem.protocol.windows import Outcome, WindowRecord
from fleetmem.wording import counted


class Tone(StrEnum):
    """The gravest first."""

    FAIL = "fail"
    WARN = "warn"
    IDLE = "idle"
    PASS = "pass"


class Concern(NamedTuple):
    tone: Tone
    text: str
    host: str | None = None


_CHECK_TONES = {
    Status.FAIL: Tone.FAIL,
    Status.UNKNOWN: Tone.WARN,
    Status.WARN: Tone.WARN,
    Status.PASS: Tone.PASS,
}
_STATES = {
    HostState.WINDOW: "is in a window, and its writes wait",
    HostState.NOT_APPLIED: "has not been applied",
    HostState.LOST: "has lost its files",
}


def dated(moment: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(moment, zone):%a %-d %b %Y, %H:%M %Z}"


def in_words(name: object) -> str:
    return str(name).replace("_", " ")


def is_stale(fleet_view: FleetView, now: float) -> bool:
    return fleet_view.at is not None and now - fleet_view.at > fleet_view.stale_after


def concerns(fleet_view: FleetView, unbound: Mapping[str, str]) -> list[Concern]:
    """The gravest first, and among equals the alerts."""
    found = [
        Concern(
            alert_tone(a), f"{in_words(a.finding.name).capitalize()} on {a.finding.place}", a.finding.host
        )
        for a in fleet_view.alerts
    ]
    if fleet_view.sending_problems:
        found.append(Concern(Tone.FAIL, "Alerts cannot be sent"))
    alerted = {host for alert in fleet_view.alerts for host in alert.finding.hosts}
    for view in fleet_view.hosts:
        found += [] if view.name in alerted else of_host(view)  # its alerts say why
    found += [Concern(Tone.WARN, f"{name} has not answered yet", name) for name in fleet_view.unseen]
    found += [
        Concern(Tone.WARN, f"The console cannot listen on {at}: {why}") for at, why in dict(unbound).items()
    ]
    return sorted(found, key=lambda concern: list(Tone).index(concern.tone))


def headline(fleet_view: FleetView, found: Sequence[Concern], now: float) -> Concern:
    if is_stale(fleet_view, now):
        return Concern(Tone.FAIL, "Out of date: the fleet's state is unknown")
    if found:
        more = f", and {counted(len(found) - 1, 'more thing')} to look at" if found[1:] else ""
        return Concern(found[0].tone, found[0].text + more)
    if not fleet_view.hosts:
        return Concern(Tone.IDLE, "Taking the first look" if fleet_view.at is None else "No host is watched")
    return Concern(Tone.PASS, "All is well")


def of_host(view: HostView) -> Iterator[Concern]:
    name, state = view.name, view.state
    if state not in (HostState.SERVING, HostState.UNMANAGED):
        yield Concern(state_tone(view), f"{name} {_STATES.get(state, f'is {in_words(state)}')}", name)
    for check in doubtful_checks(view):
        place = f"{name}/{check.agent}" if check.agent else name
        yield Concern(
            check_tone(check), f"{in_words(check.check).capitalize()} on {place}: {check.actual}", name
        )
    if view.observed.profiles_unseen:
        yield Concern(Tone.WARN, f"The Hermes profiles on {name} could not be checked", name)
    if view.observed.secret_problem:
        yield Concern(Tone.WARN, f"The secrets of {name} could not be read", name)
    if view.report and view.report.journal.parked:
        yield Concern(Tone.WARN, f"{name} has {counted(view.report.journal.parked, 'parked write')}", name)
    if view.is_paused:
        yield Concern(Tone.IDLE, f"{name} is paused", name)
    if view.pending:
        yield Concern(Tone.IDLE, f"{name} has edits that wait for apply", name)


def doubtful_checks(view: HostView) -> list[Check]:
    """While no runner serves, the state says why most checks cannot tell."""
    fine = (
        {Status.PASS}
        if view.state in (HostState.SERVING, HostState.UNMANAGED)
        else {Status.PASS, Status.UNKNOWN}
    )
    return [check for check in gravest_first(view.observed.checks) if check.status not in fine]


def gravest_first(checks: Sequence[Check]) -> list[Check]:
    return sorted(checks, key=lambda check: list(_CHECK_TONES).index(check.status))


def check_tone(check: Check) -> Tone:
    return _CHECK_TONES[check.status]


def alert_tone(alert: Alert) -> Tone:
    return Tone.FAIL if alert.finding.severity is Severity.CRITICAL else Tone.WARN


def state_tone(view: HostView) -> Tone:
    if view.state.exit_code is not ExitCode.OK:
        return Tone.FAIL
    return {HostState.SERVING: Tone.PASS, HostState.STOPPED: Tone.WARN}.get(view.state, Tone.IDLE)


def tone_of(view: HostView, check_name: str) -> Tone:
    named = [check for check in gravest_first(view.observed.checks) if check.check == check_name]
    return check_tone(named[0]) if named else Tone.IDLE


def window_tone(window: WindowRecord) -> Tone:
    if window.ended is None:
        return Tone.WARN
    if not window.ok:
        return Tone.FAIL
    return Tone.IDLE if window.outcome is Outcome.SKIPPED else Tone.PASS


def silence_of(alert: Alert, silences: Sequence[Silence]) -> Silence | None:
    return next((silence for silence in silences if alert.muted_by == f"silence {silence.id}"), None)
