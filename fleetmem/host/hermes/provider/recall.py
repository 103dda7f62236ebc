"""Turns a search's reply into text for the model, and keeps that text from being stored again. Pure."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import zip_longest
from typing import Any

# Hy-Memory 1.x gives schemas under `profile`.
_SECTIONS = {"Facts": ("normal",), "Patterns": ("schema", "profile"), "Intentions": ("proactive",)}
_LABEL = re.compile(r"(?m)^ *(?:- )?(?:Memory|Current|Episode): (.+)")  # of 2.x, before each statement
_FENCED = re.compile(r"<(memory-context|relevant-memories)>.*?</\1>\s*", re.DOTALL | re.IGNORECASE)
_SHORTEST_ECHO = 12  # a shorter statement may be in an answer by chance


@dataclass(frozen=True)
class Recalled:
    text: str
    statements: tuple[str, ...]


def recalled(channels: Mapping[str, Sequence[Mapping[str, Any]]], most_characters: int) -> Recalled:
    """The sections take turns, best hit first, so that none crowds out another."""
    ranked = [
        [(section, hit) for name in names for hit in channels.get(name) or ()]
        for section, names in _SECTIONS.items()
    ]
    lines: dict[str, list[str]] = {section: [] for section in _SECTIONS}
    seen, statements, room = set(), list[str](), most_characters
    for section, hit in filter(None, (found for turn in zip_longest(*ranked) for found in turn)):
        content = str(hit.get("content") or "").strip()
        line = _line(hit, content, most_characters // 2)
        needed = len(line) + 1 + (0 if lines[section] else len(section) + 2)
        if content and content not in seen and needed <= room:
            seen.add(content)
            lines[section].append(line)
            statements += _LABEL.findall(content) or [content]
            room -= needed
    text = "\n".join(f"{section}:\n" + "\n".join(shown) for section, shown in lines.items() if shown)
    return Recalled(text, tuple(statements))


def statement_in(quoted: str) -> str:
    """A model may copy a recalled line whole, with its date and its label."""
    line = re.sub(r"^(- )?(\([\w -]+\) )?", "", quoted.strip())
    return str(next(iter(_LABEL.findall(line)), line))


def without_fenced(text: str) -> str:
    """Without the blocks in which Hermes and its plugins show recalled memories."""
    return _FENCED.sub("", text)


def without_echoes(answer: str, statements: Iterable[str]) -> str:
    """An answer that quotes a memory would have it extracted again, as if it had just been confirmed."""
    for statement in sorted(statements, key=len, reverse=True):
        if len(statement) >= _SHORTEST_ECHO:
            answer = answer.replace(statement.rstrip("."), "[recalled]")
    return answer


def _line(hit: Mapping[str, Any], content: str, longest: int) -> str:
    at, line = hit.get("memory_at"), "\n  ".join(map(str.strip, content.splitlines()))
    if hit.get("pending"):
        line = f"(said just now) {line}"
    elif isinstance(at, int | float) and "When: " not in content:
        line = f"({datetime.fromtimestamp(at, UTC):%Y-%m-%d}) {line}"
    return f"- {line}" if len(line) <= longest else f"- {line[: longest - 3]}..."
