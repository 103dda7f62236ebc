"""Chooses the facts that Hy-Memory's digest is shown.

By itself it takes 10,000 at most, compares each with every other, and on 1.x puts all that it finds into one prompt.
So it gets a long backlog in portions: facts that the store's index finds close together.
"""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence

from .rows import FACT, Row
from .stores.vector_store import PAGE, OneOf, VectorCollection, Where

ALL_AT_ONCE = 500
MOST_A_NIGHT = 10_000  # their marks are held in memory, and go into the journal
EXAMINED = "fleetmem_examined"  # a checksum of the words for which a fact has had its turn in a backlog
_PORTION = 48
_NEIGHBOURS = 24


class Backlog:
    """An agent's undigested facts. One that has had its turn may still join a later fact's cluster."""

    def __init__(
        self, collection: VectorCollection, user_id: str, agent_id: str, is_undigested: Callable[[Row], bool]
    ) -> None:
        layers = [FACT, "l4_identity"]
        if os.environ.get("MEMORY_SUMMARY_ENABLED_IN_SYS2", "").lower() == "true":
            layers.append("l3_summary")
        self._collection = collection
        self._where: Where = {
            "user_id": user_id,
            "agent_id": agent_id,
            "status": "active",
            "layer": OneOf(layers),
        }
        self._distance = 1 - float(os.environ.get("MEMORY_S2_CLUSTER_THRESHOLD", "0.55"))
        self._smallest = int(os.environ.get("MEMORY_S2_MIN_CLUSTER_SIZE", "4"))
        ids = collection.ids(self._where)
        self.is_small = len(ids) <= ALL_AT_ONCE
        self._open: dict[str, int] = {}  # each with its checksum, oldest first
        self._waiting: set[str] = set()  # for their turn
        for page in () if self.is_small else collection.pages(ids):
            for row_id, row in page.items():
                if is_undigested(row):
                    self._open[row_id] = checksum = zlib.crc32(row["content"].encode(errors="replace"))
                    self._waiting.update([row_id] * (row.get(EXAMINED) != checksum))
        self.is_long = len(self._open) > ALL_AT_ONCE
        self.examined = 0

    @property
    def left(self) -> int:
        return len(self._waiting) if self.is_long else 0

    def portions(self) -> Iterator[Sequence[str] | None]:
        """Those of the newest facts first. None is the whole bank, and an empty one a chance to stop.

        A portion's facts have had their turn once the next is asked for.
        """
        if not self.is_long:
            yield None if self.is_small else list(self._open)
            return
        due = [row_id for row_id in reversed(self._open) if row_id in self._waiting][:MOST_A_NIGHT]
        for start in range(0, len(due), PAGE):
            seeds = [row_id for row_id in due[start : start + PAGE] if row_id in self._open]
            portion: list[str] = []
            for group in self._groups(seeds):
                if len(group := [row_id for row_id in group if row_id in self._open]) < self._smallest:
                    continue
                portion += [row_id for row_id in group if row_id not in portion]
                if len(portion) > _PORTION - _NEIGHBOURS:
                    yield from self._offer(portion)
                    portion = []
            yield from self._offer(portion) if portion else ()
            self._mark(seeds)
            yield ()

    def _groups(self, seeds: Sequence[str]) -> list[list[str]]:
        """Around each seed, and around its neighbours, of whose cluster it may be the edge."""
        groups = self._around(seeds)
        edges = [group for group in groups.values() if len(group) < self._smallest]
        others = list(dict.fromkeys(row_id for group in edges for row_id in group if row_id not in groups))
        return [*groups.values(), *self._around(others).values()]

    def _around(self, ids: Sequence[str]) -> dict[str, list[str]]:
        found = self._collection.close_to(ids, _NEIGHBOURS, self._distance, self._where)
        return {
            row_id: [other for other in others if other in self._open] for row_id, others in found.items()
        }

    def _offer(self, portion: Sequence[str]) -> Iterator[Sequence[str]]:
        yield portion
        self._mark(portion)
        for row_id in portion:
            del self._open[row_id]  # no fact is paid for twice in a night
        yield ()

    def _mark(self, ids: Sequence[str]) -> None:
        new = [row_id for row_id in ids if row_id in self._waiting]
        self._collection.update({row_id: {EXAMINED: self._open[row_id]} for row_id in new})
        self._waiting.difference_update(new)
        self.examined += len(new)
