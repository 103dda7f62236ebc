"""The geometry of the page's charts, in percent of the chart, so that they fit any width."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo

from fleetmem.daemon.observe.spending import DAYS_SHOWN, day_of, start_of_days
from fleetmem.daemon.view import HostView
from fleetmem.protocol.events import Work
from fleetmem.protocol.windows import Outcome, WindowRecord


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    seconds: float
    fast: bool


@dataclass(frozen=True)
class WriteChart:
    dots: list[Dot]
    usual: float | None  # seconds, for the commonest kind of write
    usual_y: float
    limit_y: float


@dataclass(frozen=True)
class Bar:
    x: float
    width: float
    height: float
    label: str


@dataclass(frozen=True)
class WindowMark:
    x: float
    width: float
    tone: str
    window: WindowRecord


def write_chart(view: HostView) -> WriteChart:
    trail = view.history.trail
    kinds = [work for work, _ in trail] or [Work.RECONCILED]
    usual = view.usual.get(max(kinds, key=kinds.count))
    top = 1.1 * max([usual or 0.0, *(seconds for _, seconds in trail)]) or 1.0

    def y(seconds: float) -> float:
        return round(94 - 90 * seconds / top, 1)

    ratio = view.limits.fast_writes.ratio
    dots = [
        Dot(round(2 + 96 * (n + 0.5) / len(trail), 1), y(s), s, s < ratio * view.usual.get(work, 0.0))
        for n, (work, s) in enumerate(trail)
    ]
    return WriteChart(dots, usual, y(usual or 0.0), y((usual or 0.0) * ratio))


def bars(values: Sequence[float], labels: Sequence[str], slots: int, gap: float) -> list[Bar]:
    """The last value stands at the right edge."""
    top, step, first = max(values, default=0) or 1, 100 / slots, slots - len(values)
    return [
        Bar(
            round(step * (first + n + gap / 2), 2),
            round(step * (1 - gap), 2),
            round(100 * value / top, 1),
            label,
        )
        for n, (value, label) in enumerate(zip(values, labels, strict=True))
    ]


def days_shown(now: float, zone: tzinfo) -> list[date]:
    return [day_of(now, zone) - timedelta(days=back) for back in reversed(range(DAYS_SHOWN))]


def window_marks(view: HostView, now: float, zone: tzinfo) -> list[WindowMark]:
    start = start_of_days(DAYS_SHOWN, now, zone)
    whole = DAYS_SHOWN * 86400
    return [
        WindowMark(
            round(min(100 * (window.started - start) / whole, 98.8), 2),
            round(max(100 * ((window.ended or now) - window.started) / whole, 1.2), 2),
            _tone(window),
            window,
        )
        for window in reversed(view.observed.windows or ())
        if window.started >= start
    ]


def clock_time(moment: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(moment, zone):%a %H:%M}"


def _tone(window: WindowRecord) -> str:
    if window.ended is None:
        return "warn"
    if not window.ok:
        return "fail"
    return "pass" if window.outcome is Outcome.DIGESTED else "idle"
