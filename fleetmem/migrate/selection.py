"""Which rows are wanted, by tag, scope or importance, and when two are the same memory. Pure."""

import hashlib
import json
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources.rows import Row, SourceKind
from fleetmem.migrate.sources.source import SOURCES
from fleetmem.protocol.imports import Form
from fleetmem.wording import counted

UNTAGGED = ""
_OF_SESSIONS = ("session:", "parent:")  # Hermes puts these on every turn, whoever speaks
_MOST_SHOWN = 10


def tags_of(row: Row) -> set[str]:
    is_untagged = all(tag.startswith(_OF_SESSIONS) for tag in row.source_tags)
    return {*row.source_tags, UNTAGGED} if is_untagged else set(row.source_tags)


class TagCounts:
    """The tags in a migration's sources, by which one bank may keep several people apart."""

    def __init__(self, chosen: Sequence[str]) -> None:
        self._chosen = chosen
        self._rows = 0
        self._counts = Counter[str]()

    def counting(self, rows: Iterable[tuple[Row, float]]) -> Iterator[tuple[Row, float]]:
        for row, fallback in rows:
            if row.content:
                self._rows += 1
                self._counts.update(tags_of(row))
            yield row, fallback

    def require_chosen(self) -> None:
        if absent := [tag for tag in self._chosen if tag != UNTAGGED and tag not in self._counts]:
            raise BadInputError(
                f"No memory has the tag {' or '.join(absent)}. The tags are: {_listed(self._named()) or 'none'}."
            )

    def warning(self, kind: SourceKind) -> str | None:
        if self._chosen and UNTAGGED not in self._chosen and (untagged := self._counts[UNTAGGED]):
            return (
                f"Left out for having no tag: {counted(untagged, 'memory', 'memories')}. --tag '' adds those."
            )
        if not self._chosen and SOURCES[kind].tags_may_name_people:
            dividing = [(tag, count) for tag, count in self._named() if count < self._rows]
            if dividing:
                return (
                    f"Memories of every tag are taken: {_listed(dividing)}. "
                    "If the tags keep people apart, give each agent its own with --tag."
                )
        return None

    def _named(self) -> list[tuple[str, int]]:
        counts = self._counts.most_common()
        return [(tag, count) for tag, count in counts if tag != UNTAGGED and not tag.startswith(_OF_SESSIONS)]


def _listed(counts: Sequence[tuple[str, int]]) -> str:
    shown = ", ".join(f"{tag} ({count})" for tag, count in counts[:_MOST_SHOWN])
    return f"{shown} and {len(counts) - _MOST_SHOWN} more" if len(counts) > _MOST_SHOWN else shown


@dataclass(frozen=True)
class Filter:
    """A row passes by its scope or by its importance, and one that has neither always does."""

    scopes: tuple[str, ...] = ()
    min_importance: float | None = None
    projects: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()

    def or_default_of(self, kind: SourceKind) -> "Filter":
        if self.scopes or self.min_importance is not None:
            return self
        source = SOURCES[kind]
        return replace(self, scopes=source.default_scopes, min_importance=source.default_min_importance)

    def objection(self, row: Row) -> str | None:
        if self.projects and row.project is not None and row.project not in self.projects:
            return f"project {row.project}"
        if self.tags and tags_of(row).isdisjoint(self.tags):
            return f"tags {', '.join(row.source_tags)}" if row.source_tags else "no tag"
        tests = []
        if self.scopes and row.scope is not None:
            tests.append((row.scope in self.scopes, f"scope {row.scope}"))
        if self.min_importance is not None and row.importance is not None:
            tests.append((row.importance >= self.min_importance, f"importance {row.importance:g}"))
        return None if any(passed for passed, _ in tests) else ", ".join(said for _, said in tests) or None


def wording(content: str) -> str:
    """Equal for texts that differ only in case, spacing or a full stop. Other marks can carry meaning: C, C++."""
    return _hash(" ".join(unicodedata.normalize("NFC", content).casefold().split()).rstrip(".。"))


def sameness(row: Row) -> str:
    """Equal for duplicates. A bank's own rows are duplicates only if they are alike in everything."""
    if row.form is not Form.VERBATIM:
        return wording(_as_listed(row)[0])
    return _hash([row.content, row.layer, row.at, [version.content for version in row.history]])


def import_key(row: Row) -> str:
    """Equal from run to run. With its date, since a fact that is stated again may undo what came between."""
    at = _as_listed(row)[1]
    return _hash([sameness(row), at and int(at)])


def _as_listed(row: Row) -> tuple[str, float | None]:
    """A row is known by its source's own words, so that a reader's rewording never makes it a new one."""
    return row.as_listed or (row.content, row.at)


def _hash(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
