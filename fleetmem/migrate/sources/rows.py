"""One row of a source, and the reading of its fields."""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import tzinfo
from enum import StrEnum
from typing import Any

from fleetmem.inventory.times import parse_time
from fleetmem.protocol.imports import FACT, Form, Version

LONGEST_MEMORY = 100_000
_CLOCK_SLACK = 86400.0  # what a wrong time zone or clock can explain
_EARLIEST = 86400.0 * 366  # a smaller number is a year or a day count, not a time
_EPOCH_DIGITS = (10, 13)


class SourceKind(StrEnum):
    """The values of `--from`. Each has its entry in `source.SOURCES`."""

    MNEMOSYNE = "mnemosyne"
    HINDSIGHT = "hindsight"
    RUNTIME_MEMORY = "runtime-memory"
    HERMES = "hermes"
    JSONL = "jsonl"


class Reason(StrEnum):
    """Why a row is not imported."""

    BAD_ROW = "bad_row"
    SUPERSEDED = "superseded"
    EXPIRED = "expired"
    ARCHIVED = "archived"
    INVALIDATED = "invalidated"
    FILTERED = "filtered"
    DUPLICATE = "duplicate"
    ALREADY_STORED = "already_stored"
    IMPORTED_BEFORE = "imported_before"


@dataclass(frozen=True, kw_only=True)
class Row:
    place: str  # where a person would find it
    content: str = field(default="", repr=False)
    at: float | None = None
    id: str | None = None  # what other rows know it by
    scope: str | None = None
    importance: float | None = None
    project: str | None = None
    source_tags: tuple[str, ...] = ()  # to choose it by; `tags` are those that it gets in the bank
    as_listed: tuple[str, float | None] | None = field(default=None, repr=False)  # text and date, if reworded
    dropped: Reason | None = None
    detail: str = ""
    repeats: tuple[str, ...] = ()  # the rows that it sums up
    replaces: str | None = None
    form: Form = Form.FACT
    layer: str = FACT
    owner: str | None = None
    valid_until: float | None = None
    tags: tuple[str, ...] = ()
    fields: dict[str, Any] = field(default_factory=dict, repr=False)
    history: tuple[Version, ...] = ()


class BadRowError(ValueError):
    """Its message names the field, and never quotes a memory."""


@dataclass(frozen=True)
class Reading:
    """What every reader is told."""

    now: float
    zone: tzinfo | None = None  # of times that name none; None for this machine's
    api_key: str | None = field(default=None, repr=False)
    warn: Callable[[str], None] = lambda _: None


class Record(dict[str, Any]):
    """An object of a source. JSON lets one hold a key twice, and which value was meant is unknown."""

    repeated: str | None = None

    def __setitem__(self, key: str, value: Any) -> None:
        if key in self:
            self.repeated = key
        super().__setitem__(key, value)

    @classmethod
    def of(cls, pairs: list[tuple[str, Any]]) -> "Record":
        record = cls()
        for key, value in pairs:
            record[key] = value
        return record


class Fields:
    def __init__(self, record: object, reading: Reading) -> None:
        if not isinstance(record, Mapping):
            raise BadRowError("it is not an object")
        if repeated := getattr(record, "repeated", None):
            raise BadRowError(f"it has `{repeated}` twice")
        self.record: Mapping[str, Any] = record
        self.reading = reading

    def content(self, key: str) -> str:
        text = self.text(key)
        if text is None:
            raise BadRowError(f"`{key}` is missing or empty")
        if len(text) > LONGEST_MEMORY:
            raise BadRowError(
                f"`{key}` has {len(text):,} characters, and a memory may have {LONGEST_MEMORY:,}"
            )
        return text

    def text(self, key: str) -> str | None:
        value = self.record.get(key)
        if value is None:
            return None
        if not isinstance(value, str) or "\0" in value:
            raise BadRowError(f"`{key}` is not text")
        if not _is_unicode(value):
            raise BadRowError(f"`{key}` is not text in UTF-8. Save the file as UTF-8")
        return value.strip() or None

    def word(self, key: str) -> str | None:
        return (text := self.text(key)) and text.casefold()

    def name(self, key: str) -> str | None:
        """An id, which may be a number."""
        value = self.record.get(key)
        return str(value) if type(value) is int else self.text(key)

    def texts(self, key: str) -> tuple[str, ...]:
        values = self.record.get(key) or []
        if not isinstance(values, list) or not all(isinstance(v, str) and _is_unicode(v) for v in values):
            raise BadRowError(f"`{key}` is not a list of texts")
        return tuple(values)

    def tags(self) -> tuple[str, ...]:
        """A list, or one text with commas or semicolons between them. In a database it is JSON."""
        value = self.record.get("tags")
        if isinstance(value, str):
            try:
                value = json.loads(value) if value.startswith("[") else re.split("[,;]", value)
            except ValueError:
                value = [value]  # a tag that begins with a bracket
        names = (str(tag).strip() for tag in value) if isinstance(value, list) else ()
        return tuple(name for name in names if name and _is_unicode(name))

    def flag(self, key: str) -> bool:
        value = str(self.record.get(key) or 0).strip().casefold()
        if value not in ("0", "1", "false", "true"):
            raise BadRowError(f"`{key}` is {self._shown(key)}, not true or false")
        return value in ("1", "true")

    def fraction(self, key: str) -> float | None:
        value = self.record.get(key)
        if value is None or value == "":
            return None
        try:
            number = float(value.replace(",", ".") if isinstance(value, str) else value)
            if not isinstance(value, bool) and 0 <= number <= 1:
                return number
        except (TypeError, ValueError, OverflowError):
            pass
        raise BadRowError(f"`{key}` is {self._shown(key)}, not a number from 0 to 1")

    def time(self, key: str, zone: tzinfo | None = None) -> float | None:
        """A written time, or seconds or milliseconds since the epoch."""
        value = self.record.get(key)
        if value is None or value == "":
            return None
        if isinstance(value, str) and value.isdecimal() and len(value) in _EPOCH_DIGITS:
            value = int(value)
        if isinstance(value, str) and (at := parse_time(value, zone or self.reading.zone)) is not None:
            return at
        if type(value) in (int, float) and _EARLIEST < value < 1e14:
            return float(value / 1000 if value > 1e11 else value)
        if isinstance(value, str) and re.match(r"\d\d?[/-]\d\d?[/-]\d", value):
            raise BadRowError(
                f"`{key}` is {self._shown(key)}, a form that may have the day or the month first. "
                "Write the year first, as in 2026-03-01"
            )
        raise BadRowError(f"`{key}` is {self._shown(key)}, not a time such as 2026-03-01T09:00:00+01:00")

    def date(self, key: str, zone: tzinfo | None = None) -> float | None:
        """When a memory was made. One from the future would be newer than all that the agent is told."""
        at = self.time(key, zone)
        if at is not None and not 0 < at <= self.reading.now + _CLOCK_SLACK:
            raise BadRowError(f"`{key}` is {self._shown(key)}, which is in the future or before 1970")
        return at

    def has_passed(self, key: str) -> bool:
        return (at := self.time(key)) is not None and at <= self.reading.now

    def _shown(self, key: str) -> str:
        return ascii(self.record[key])[:40]


def read_row(place: str, record: object, reading: Reading, parse: Callable[[str, Fields], Row]) -> Row:
    try:
        return parse(place, Fields(record, reading))
    except BadRowError as error:
        return Row(place=place, dropped=Reason.BAD_ROW, detail=str(error))
    except RecursionError:
        return Row(place=place, dropped=Reason.BAD_ROW, detail="it is nested too deeply")


def _is_unicode(text: str) -> bool:
    """False for half of a surrogate pair, which JSON can spell and which stands for a byte that was not UTF-8."""
    return text.encode(errors="ignore").decode() == text
