"""The tags that extraction is shown, so that it uses them again.

For these Hy-Memory would hold 10,000 whole rows at once, which takes 400 MB, and 1.x would do so at every write.
"""

import json
from collections.abc import Iterable

from .rows import Row, is_memory
from .stores.vector_store import VectorCollection

_LATEST_ROWS = 10_000


def _tags_in(row: Row) -> Iterable[str]:
    return map(str, json.loads(row.get("tags") or "[]")) if is_memory(row) else ()


class KnownTags:
    def __init__(self, collection: VectorCollection) -> None:
        self._collection = collection
        self._known: dict[tuple[str, str], set[str]] = {}

    def of(self, user_id: str, agent_id: str) -> list[str]:
        tags = self._known.get((user_id, agent_id))
        if tags is None:
            ids = self._collection.ids({"user_id": user_id, "agent_id": agent_id})[-_LATEST_ROWS:]
            rows = (row for page in self._collection.pages(ids) for row in page.values())
            tags = self._known[user_id, agent_id] = {tag for row in rows for tag in _tags_in(row)}
        return sorted(tags)

    def note(self, rows: Iterable[Row]) -> None:
        for row in filter(is_memory, rows):
            if (tags := self._known.get((row["user_id"], row["agent_id"]))) is not None:
                tags.update(_tags_in(row))

    def forget(self) -> None:
        self._known.clear()
