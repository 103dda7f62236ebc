"""The tags in a migration's sources, by which one bank may keep several people apart."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources.rows import Row, SourceKind
from fleetmem.migrate.sources.source import SOURCES
from fleetmem.wording import counted

UNTAGGED = ""
_OF_SESSIONS = ("session:", "parent:")  # Hermes puts these on every turn, whoever speaks
_MOST_SHOWN = 10


def tags_of(row: Row) -> set[str]:
    is_untagged = all(tag.startswith(_OF_SESSIONS) for tag in row.source_tags)
    return {*row.source_tags, UNTAGGED} if is_untagged else set(row.source_tags)


class TagCounts:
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
