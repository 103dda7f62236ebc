"""What a benchmark's `run` yields: each figure that it measured, beside its target."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    measure: str
    result: str  # with its baseline
    target: str = ""
    met: bool | None = None  # None for a figure that has no target

    @property
    def verdict(self):
        return {True: "met", False: "MISSED", None: ""}[self.met]


def median_with_bounds(values):
    """The median, and its 95% confidence interval, whatever the distribution."""
    values, middle, reach = sorted(values), len(values) // 2, math.ceil(0.98 * math.sqrt(len(values)))
    return values[middle], values[middle - reach], values[middle + reach]


def table(rows):
    """In Markdown, and aligned. `rows` pairs each figure with its benchmark's name."""
    cells = [("Benchmark", "Measure", "Result", "Target", "Verdict")]
    cells += [(name, f.measure, f.result, f.target, f.verdict) for name, f in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
