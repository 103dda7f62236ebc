"""What each plot shows. static/plots.js draws it. Pure."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from fleetmem.alerts.write_times import COMPARABLE, own_usual
from fleetmem.daemon.observe.samples import DAY, HOUR, MINUTE, WRITES, Bucket, Measure
from fleetmem.daemon.view import HostView
from fleetmem.operations.history import FleetHistory, Series
from fleetmem.protocol.events import Work
from fleetmem.web.health import in_words
from fleetmem.wording import span

_WRITE_NAMES = {Work.RECONCILED: "Weighed against known facts", Work.EXTRACTED: "New facts only"}
_MEAN, _PEAK, _TOTAL = attrgetter("mean"), attrgetter("peak"), attrgetter("total")


class Range(NamedTuple):
    name: str
    label: str
    length: int
    width: int  # of a bucket


RANGES = {
    each.name: each
    for each in (
        Range("1h", "1 hour", HOUR, MINUTE),
        Range("24h", "24 hours", DAY, 10 * MINUTE),
        Range("7d", "7 days", 7 * DAY, HOUR),
        Range("30d", "30 days", 30 * DAY, 6 * HOUR),
    )
}


class Grid(NamedTuple):
    start: int
    width: int
    buckets: int

    @classmethod
    def of(cls, shown: Range, now: float, finest: int = MINUTE) -> "Grid":
        width = max(shown.width, finest)
        start = int((now - shown.length) // width * width)
        return cls(start, width, int((now - start) // width) + 1)

    def line(self, label: str, buckets: dict[int, Bucket], value: Callable[[Bucket], float]) -> "Line":
        """A bucket with no reading is a gap, never a zero."""
        return Line(
            label, [round(value(buckets[n]), 6) if n in buckets else None for n in range(self.buckets)]
        )


@dataclass(frozen=True)
class Line:
    label: str
    values: list[float | None]


@dataclass(frozen=True)
class Plot:
    name: str
    title: str
    unit: str
    style: Literal["points", "lines", "bars"]  # points are times, on a scale that one slow one cannot flatten
    grid: Grid
    lines: list[Line]
    if_empty: str
    notes: list[str] = field(default_factory=list)
    guides: dict[str, float] = field(default_factory=dict)

    @property
    def drawn(self) -> list[Line]:
        return [line for line in self.lines if any(value is not None for value in line.values)]

    def as_json(self) -> dict[str, Any]:
        shown = {"unit": self.unit, "style": self.style, "guides": self.guides, **self.grid._asdict()}
        return shown | {"lines": [asdict(line) | {"colour": self.lines.index(line)} for line in self.drawn]}


def plots(
    view: HostView | None, fine: tuple[Grid, Series], hourly: tuple[Grid, Series], currency: str | None
) -> Iterator[Plot]:
    grid, series = fine
    yield _write_times(view, grid, series)
    recalls = [grid.line("Mean", series[Measure.RECALL], _MEAN)]
    yield Plot("recall", "Recall time", "seconds", "points", grid, recalls, "No search was seen.")
    queue = [
        grid.line("Queued", series[Measure.QUEUED], _PEAK),
        grid.line("Parked", series[Measure.PARKED], _PEAK),
    ]
    yield Plot("queue", "Queue", "writes", "lines", grid, queue, "The journal was not seen.")
    growth = [grid.line("Memories", series[Measure.MEMORIES], _PEAK)]
    yield Plot("growth", "Growth of memory", "memories", "lines", grid, growth, "The bank was not seen.")

    grid, series = hourly
    per = "an hour" if grid.width == HOUR else f"in {grid.width // HOUR} hours"
    tokens = [
        grid.line("Input", series[Measure.INPUT_TOKENS], _TOTAL),
        grid.line("Output", series[Measure.OUTPUT_TOKENS], _TOTAL),
    ]
    yield Plot("tokens", "Tokens", f"tokens {per}", "bars", grid, tokens, "No call to a model was counted.")
    unpriced = round(sum(bucket.total for bucket in series[Measure.UNPRICED_TOKENS].values()))
    notes = [f"This is without {unpriced:,} tokens that have no price in the inventory."] if unpriced else []
    cost, unit = [grid.line("Cost", series[Measure.COST], _TOTAL)], f"{currency or 'price units'} {per}"
    yield Plot("cost", "Cost", unit, "bars", grid, cost, "Nothing with a price was spent.", notes)


def _write_times(view: HostView | None, grid: Grid, series: Series) -> Plot:
    lines = [grid.line(_WRITE_NAMES[work], series[WRITES[work]], _MEAN) for work in COMPARABLE]
    lines.append(grid.line("Without extraction", series[Measure.OTHER_WRITE], _MEAN))
    notes, guides = ["The host has no usual time yet."], {}
    if view and view.usual:
        rule = view.limits.fast_writes
        own = own_usual(view.history.times, rule)
        notes = [
            f"{_WRITE_NAMES[work]}: usually {span(usual)}, by "
            f"{'the writes of ' + view.name if own.get(work) == usual else 'other hosts on the same models'}, "
            f"and too fast under {span(usual * rule.ratio)}."
            for work, usual in view.usual.items()
        ]
        # For the kind of the latest writes, which are the ones that an alert speaks of.
        kinds = [work for work, _ in view.history.times.recent] or [Work.RECONCILED]
        usual = view.usual[max(kinds, key=kinds.count)]
        guides = {f"usual, {span(usual)}": usual, f"too fast, {span(usual * rule.ratio)}": usual * rule.ratio}
    return Plot("writes", "Write time", "seconds", "points", grid, lines, "No write ended.", notes, guides)


def marks(past: FleetHistory) -> list[dict[str, Any]]:
    windows = [
        {
            "at": w.started,
            "kind": "window" if w.ok else "failure",
            "text": f"{w.kind}: {in_words(w.outcome or 'open')}",
        }
        for _, w in past.windows
    ]
    return windows + [
        {"at": r.started, "kind": "rollout", "text": f"rollout: {r.outcome}"} for r in past.rollouts
    ]
