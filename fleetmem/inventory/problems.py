"""What is wrong with a file, and how to say so without showing a secret."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from fleetmem.errors import BadInputError

KeyPath = tuple[str | int, ...]

_KEY_LIKE = re.compile(
    r"(?<![A-Za-z0-9])(sk-|sk_|hv[sb]\.|tk_|hf_|gh[opsu]_|xox[abp]-|AIza|eyJ)[\w.-]{8,}"
    r"|(?=[A-Za-z]*[0-9])[A-Za-z0-9]{28,}|(?i:bearer) \S|://[^/\s]*@"
)


@dataclass(frozen=True, order=True)
class Problem:
    file: str
    line: int | None
    key: str | None
    message: str  # what is wrong, then the remedy

    def __str__(self) -> str:
        place = self.file if self.line is None else f"{self.file}:{self.line}"
        return ": ".join(part for part in (place, self.key, self.message) if part)


class InvalidFilesError(BadInputError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))
        super().__init__("\n".join(map(str, self.problems)))


def looks_like_secret(text: str) -> bool:
    return _KEY_LIKE.search(text) is not None


def quoted(value: object) -> str:
    """A value as the subject of a sentence. Only a short one is shown: a paste may have gone astray."""
    if not isinstance(value, str):
        return "null" if value is None else "this"
    return "this" if len(value) > 24 or looks_like_secret(value) else f'"{_printable(value)}"'


def dotted(path: KeyPath) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{_key_text(part)}" for part in path)[1:]


def either(choices: Iterable[str]) -> str:
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def closest(word: str, choices: Iterable[str]) -> str | None:
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(word.strip().lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[matches[0]] if matches else None


def suggestion(word: str, choices: Iterable[str], when_none: str = "Remove it.") -> str:
    choices = list(choices)
    if match := closest(word, choices):
        return f"Did you mean {match}?"
    return f"Use {either(choices)}." if choices else when_none


def _key_text(key: str) -> str:
    # With no space after the colon, `{api_key:SECRET}` is all one key.
    name, *rest = re.split(r"[:=]", key, maxsplit=1)
    return "..." if looks_like_secret(name) else _printable(name[:64]) + ("..." if rest else "")


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
