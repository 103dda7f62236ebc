"""Adds up the meter's hourly rows."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta, tzinfo
from typing import TypeVar

from fleetmem.protocol.events import Usage
from fleetmem.protocol.wire import Wire

DAYS_SHOWN = 7
DAYS_KEPT = 35
KeyT = TypeVar("KeyT", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Spent:
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0
    cap_hits: int = 0
    priced: float = 0.0
    unpriced_tokens: int = 0

    @classmethod
    def of(cls, row: Usage) -> "Spent":
        unpriced = row.input_tokens + row.output_tokens if row.cost is None else 0
        counts = (row.calls, row.input_tokens, row.output_tokens, row.reasoning_tokens, row.cap_hits)
        return cls(*counts, row.cost or 0.0, unpriced)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """None where nothing had a price: that is not the same as free."""
        return None if self.tokens and self.unpriced_tokens == self.tokens else self.priced

    @property
    def reasoning_share(self) -> float | None:
        return self.reasoning_tokens / self.output_tokens if self.output_tokens else None

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))

    def beyond(self, earlier: "Spent") -> "Spent":
        return Spent(*(max(getattr(self, name) - getattr(earlier, name), 0) for name in self.__slots__))


def day_of(moment: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(moment, zone).date()


def start_of_days(days: int, now: float, zone: tzinfo) -> float:
    """The midnight that begins the last `days` days, today included."""
    return datetime.combine(day_of(now, zone) - timedelta(days=days - 1), time(), zone).timestamp()


def summed(rows: Iterable[Usage], key: Callable[[Usage], KeyT]) -> dict[KeyT, Spent]:
    sums: dict[KeyT, Spent] = {}
    for row in rows:
        sums[key(row)] = sums.get(key(row), Spent()) + Spent.of(row)
    return sums


@dataclass(frozen=True)
class HostSpending:
    """A host's spending, kept up by asking only for the hours that can still change."""

    since: float  # the first of those hours
    open_rows: Mapping[tuple[float, str | None, str], Spent] | None = None  # None before the first answer
    days: Mapping[date, Spent] = field(default_factory=dict)
    # By agent and stage, since this controller began:
    watched: Mapping[tuple[str | None, str], Spent] = field(default_factory=dict)

    def updated(self, rows: Iterable[Usage], node_time: float, zone: tzinfo) -> "HostSpending":
        fresh = summed((r for r in rows if r.hour >= self.since), lambda r: (r.hour, r.agent, r.stage))
        days, watched = dict(self.days), dict(self.watched)
        for (hour, agent, stage), spent in fresh.items():
            more = spent.beyond((self.open_rows or {}).get((hour, agent, stage), Spent()))
            day = day_of(hour, zone)
            days[day] = days.get(day, Spent()) + more
            # A counter that began at last week's total would read as a burst after every restart.
            counted = Spent() if self.open_rows is None else more
            watched[agent, stage] = watched.get((agent, stage), Spent()) + counted
        since = max(self.since, (node_time // 3600 - 1) * 3600)
        first_day = day_of(node_time, zone) - timedelta(days=DAYS_SHOWN - 1)
        return HostSpending(
            since,
            {key: spent for key, spent in fresh.items() if key[0] >= since},
            {day: spent for day, spent in days.items() if day >= first_day},
            watched,
        )


class Spending(Wire):
    """A host's daily totals as the controller last saw them, for when the host cannot be asked."""

    at: float
    place: tuple[str | None, str]  # its ssh and root, which tell a renamed host from a retired one
    days: dict[date, Spent] = {}


def recorded(
    earlier: Spending | None, reported: HostSpending, place: tuple[str | None, str], now: float, zone: tzinfo
) -> Spending:
    """The greater count of a day stands: a node that has lost its journal reports less than was spent."""
    days = dict(earlier.days if earlier else {})
    for day, spent in reported.days.items():
        days[day] = max(spent, days.get(day, spent), key=lambda one: (one.tokens, one.priced))
    first = day_of(now, zone) - timedelta(days=DAYS_KEPT - 1)
    return Spending(at=now, place=place, days={day: spent for day, spent in days.items() if day >= first})


def spent_on(day: date, records: Iterable[Spending]) -> Spent:
    return sum((record.days.get(day, Spent()) for record in records), Spent())
