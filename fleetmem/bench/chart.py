"""The scores as one self-contained SVG: a panel of bars for each measure."""

import textwrap
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from fleetmem.bench.scores import MEASURES, Measure, Score

# Apart for the colour-blind too.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
_INK, _FAINT, _TRACK = "#1f2328", "#59636e", "#eef1f4"
_MARGIN, _ROW, _BAR, _PANEL, _COLUMNS = 24, 24, 170, 250, 3
_CHARACTER = 7.5  # a generous width, since the viewer chooses the font
_LONGEST_NAME = 60


def draw_chart(scores: Sequence[Score], caption: str) -> str:
    names = [_shortened(score.name) for score in scores]
    left = _MARGIN + round(max(map(len, names)) * _CHARACTER) + 12
    width = left + _COLUMNS * _PANEL + _MARGIN
    svg = Element(
        "svg", {"xmlns": "http://www.w3.org/2000/svg", "font-family": "sans-serif", "font-size": "13"}
    )
    SubElement(svg, "title").text = caption
    _box(svg, 0, 0, "100%", "100%", "#ffffff")
    _text(svg, _MARGIN, 36, "Memory extraction by model configuration", bold=True).set("font-size", "18")
    _text(svg, _MARGIN, 58, caption, _FAINT)
    y = 96
    for first in range(0, len(MEASURES), _COLUMNS):
        for row, name in enumerate(names, start=1):
            _text(svg, left - 12, y + row * _ROW, name).set("text-anchor", "end")
        for column, measure in enumerate(MEASURES[first : first + _COLUMNS]):
            _panel(svg, left + column * _PANEL, y, measure, scores)
        y += (len(scores) + 2) * _ROW - 6
    for note in (f"{score.name}: {note}" for score in scores for note in score.notes):
        for line in textwrap.wrap(note, int((width - 2 * _MARGIN) / _CHARACTER), subsequent_indent="\u2003"):
            _text(svg, _MARGIN, y, line, _FAINT)
            y += 18
    svg.attrib |= {"width": str(width), "height": str(y), "viewBox": f"0 0 {width} {y}", "role": "img"}
    return tostring(svg, encoding="unicode") + "\n"


def _panel(svg: Element, x: int, y: int, measure: Measure, scores: Sequence[Score]) -> None:
    _text(svg, x, y, measure.title, bold=True)
    values = [measure.value(score) or 0 for score in scores]
    full = 1 if measure.form.endswith("%") else max(values) or 1
    for number, (score, value) in enumerate(zip(scores, values, strict=True)):
        line, label = y + (number + 1) * _ROW, measure.text(score)
        _box(svg, x, line - 13, _BAR, 16, _TRACK)
        _box(svg, x, line - 13, round(_BAR * value / full, 1), 16, _COLOURS[number % len(_COLOURS)])
        _text(svg, x + _BAR + 6, line, label or "unknown", _INK if label else _FAINT)


def _shortened(name: str) -> str:
    """In the middle, since the end tells thinking on from off."""
    half = _LONGEST_NAME // 2
    return name if len(name) <= _LONGEST_NAME else f"{name[: half - 1]}\u2026{name[-half:]}"


def _box(svg: Element, x: int, y: int, width: float | str, height: int | str, colour: str) -> None:
    SubElement(svg, "rect", x=str(x), y=str(y), width=str(width), height=str(height), fill=colour)


def _text(svg: Element, x: int, y: int, text: str, colour: str = _INK, *, bold: bool = False) -> Element:
    weight = {"font-weight": "bold"} if bold else {}
    element = SubElement(svg, "text", weight, x=str(x), y=str(y), fill=colour)
    element.text = text
    return element
