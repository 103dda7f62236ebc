"""Looks memories up in the catalog. Each look goes by an index, so it takes no longer in a large bank."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from fleetmem.node.catalog.file import AMONG, COLUMNS, CatalogEntry
from fleetmem.protocol.spec import Ids

Place = tuple[int, int]  # in a listing: a memory's time and its number

_NEXT_NAMESPACE = """
SELECT * FROM (SELECT user_id, agent_id FROM memories WHERE user_id = ?1 AND agent_id > ?2 ORDER BY 2 LIMIT 1)
UNION ALL SELECT * FROM (SELECT user_id, agent_id FROM memories WHERE user_id > ?1 ORDER BY 1, 2 LIMIT 1)
"""


class CatalogReader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def namespaces(self) -> Iterator[Ids]:
        found: Ids | None = ("", "")
        while found := self._db.execute(_NEXT_NAMESPACE, found or ()).fetchone():
            if found[1]:
                yield found

    def newest(
        self,
        namespaces: Iterable[Ids],
        wanted: Callable[[CatalogEntry], bool],
        since: float,
        before: Place | None,
        limit: int,
    ) -> list[tuple[Place, CatalogEntry]]:
        query = (
            f"SELECT number, {COLUMNS} FROM memories WHERE user_id = ? AND agent_id = ? AND memory_at >= ?"
            " AND (memory_at, number) < (?, ?) ORDER BY memory_at DESC, number DESC"
        )
        found: list[tuple[Place, CatalogEntry]] = []
        for ids in _with_ownerless(namespaces):
            full = len(found) + limit
            for number, *values in self._db.execute(query, (*ids, int(since), *(before or (2**62, 0)))):
                if wanted(entry := CatalogEntry._make(values)):
                    found.append(((entry.memory_at, number), entry))
                if len(found) == full:
                    break
        return sorted(found, reverse=True)[:limit]

    def learned_since(self, namespaces: Iterable[Ids], since: float, limit: int) -> list[CatalogEntry]:
        """Of each namespace, the newest."""
        condition = (
            "user_id = ? AND agent_id = ? AND learned_at >= ? ORDER BY learned_at DESC, number DESC LIMIT ?"
        )
        return [
            entry
            for ids in _with_ownerless(namespaces)
            for entry in self._where(condition, *ids, int(since), limit)
        ]

    def beginning_with(self, start: str, limit: int) -> list[CatalogEntry]:
        """Or else the one memory that has this very id."""
        return self.with_ids([start]) or self._where(
            "memory_id > ?1 AND memory_id < ?1 || char(1114111) LIMIT ?2", start, limit
        )

    def with_ids(self, ids: Sequence[str]) -> list[CatalogEntry]:
        return self._where(f"memory_id {AMONG} ORDER BY memory_at DESC, number DESC", json.dumps(ids))

    def linked(self, links: str) -> list[CatalogEntry]:
        return self.with_ids(json.loads(links))

    def history_of(self, entry: CatalogEntry) -> list[CatalogEntry]:
        """What it replaced, and what those replaced."""
        chain = [entry]
        for link in chain:
            chain += [older for older in self.linked(link.replaces) if older not in chain]
        return chain[1:]

    def resting_on(self, ids: Sequence[str]) -> list[CatalogEntry]:
        return self._where(f"number IN (SELECT number FROM supports WHERE fact {AMONG})", json.dumps(ids))

    def count(self, namespace: Ids) -> int:
        query = "SELECT count(*) FROM memories WHERE user_id = ? AND agent_id = ?"
        return int(self._db.execute(query, namespace).fetchone()[0])

    def count_where(self, holds: Callable[[str], bool]) -> int:
        """It reads every memory."""
        return sum(holds(content) for (content,) in self._db.execute("SELECT content FROM memories"))

    def _where(self, condition: str, *values: Any) -> list[CatalogEntry]:
        rows = self._db.execute(f"SELECT {COLUMNS} FROM memories WHERE {condition}", values)
        return list(map(CatalogEntry._make, rows))


def _with_ownerless(namespaces: Iterable[Ids]) -> list[Ids]:
    """Hy-Memory 2.x keeps a user's basic info under no agent."""
    return list(
        dict.fromkeys(ids for user_id, agent_id in namespaces for ids in ((user_id, agent_id), (user_id, "")))
    )
