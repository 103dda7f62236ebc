"""What a benchmark's `run` yields: each figure that it measured, beside its target."""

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


def table(rows):
    """In Markdown, and aligned. `rows` pairs each figure with its benchmark's name."""
    cells = [("Benchmark", "Measure", "Result", "Target", "Verdict")]
    cells += [(name, f.measure, f.result, f.target, f.verdict) for name, f in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths)) + " |" for row in cells)
