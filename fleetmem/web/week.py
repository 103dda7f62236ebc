"""The last seven days, for the overview: each host's windows, and what the fleet has spent. Pure."""

from collections.abc import Sequence
from datetime import date, timedelta, tzinfo
from typing import NamedTuple

from fleetmem.daemon.observe.spending import DAYS_SHOWN, Spent, day_of, spent_on
from fleetmem.daemon.view import FleetView
from fleetmem.protocol.windows import WindowKind, WindowRecord
from fleetmem.web.health import Tone, dated, window_tone


class Day(NamedTuple):
    day: date
    digest: Tone | None  # of its last one; None without any
    snapshots: int


class Spending(NamedTuple):
    days: list[tuple[date, Spent]]
    hosts: dict[str, Spent]  # over all those days
    gaps: list[str]  # what the figures lack

    @property
    def is_priced(self) -> bool:
        return any(spent.priced for _, spent in self.days)


def days_shown(now: float, zone: tzinfo) -> list[date]:
    return [day_of(now, zone) - timedelta(days=back) for back in reversed(range(DAYS_SHOWN))]


def days_of(windows: Sequence[WindowRecord], now: float, zone: tzinfo) -> list[Day]:
    """`windows` are one host's, newest first."""

    def summed_up(day: date) -> Day:
        own = [window for window in windows if day_of(window.started, zone) == day]
        digests = (window_tone(window) for window in own if window.kind is WindowKind.DIGEST)
        return Day(day, next(digests, None), sum(bool(window.snapshot) for window in own))

    return list(map(summed_up, days_shown(now, zone)))


def spending(fleet_view: FleetView, now: float) -> Spending:
    days, records = days_shown(now, fleet_view.zone), fleet_view.spending
    hosts = {
        name: sum((spent_on(day, [record]) for day in days), Spent()) for name, record in records.items()
    }
    gaps = []
    for view in (view for view in fleet_view.hosts if not view.is_out_of_service):
        if not view.has_node:
            gaps += [f"without {view.name}, whose sidecar fleetmem does not meter"] * bool(
                view.observed.host.spec
            )
        elif view.name not in records:
            gaps.append(f"without {view.name}, which could not be asked")
        elif not view.report or now - records[view.name].at > fleet_view.stale_after:
            gaps.append(f"without {view.name} since {dated(records[view.name].at, fleet_view.zone)}")
    gaps += [f"without {name}, which has not answered yet" for name in fleet_view.unseen]
    if any(spent.priced for spent in hosts.values()):
        gaps += [
            f"without {spent.unpriced_tokens:,} tokens of {name} that have no price"
            for name, spent in hosts.items()
            if spent.unpriced_tokens
        ]
    return Spending([(day, spent_on(day, records.values())) for day in days], hosts, gaps)
