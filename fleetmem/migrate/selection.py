"""Which rows are wanted, and when two are the same memory. Pure."""

import hashlib
import json
import unicodedata
from dataclasses import dataclass, replace

from fleetmem.migrate.sources.rows import Row, SourceKind
from fleetmem.migrate.sources.source import SOURCES
from fleetmem.migrate.tags import tags_of
from fleetmem.protocol.imports import Form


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
