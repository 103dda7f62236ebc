"""Searches the rows file by reading every vector, as for a copy of a bank, which has no store of its own."""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy

from ...rows import Vector
from .index import Filter, Hits
from .rows_file import RowsFile, unpacked

_AT_ONCE = 2000


def unit_vectors(vectors: Sequence[Sequence[float]]) -> Any:
    matrix = numpy.array(vectors, dtype="float32")
    return matrix / numpy.maximum(numpy.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)


class Scan:
    def __init__(self, file: RowsFile) -> None:
        self._file = file

    def nearest(self, name: str, vectors: Sequence[Vector], count: int, where: Filter) -> list[Hits]:
        asked, best = unit_vectors(vectors), [Hits() for _ in vectors]
        ids = [row_id for (row_id,) in self._file.select(name, "id", where=where)]
        for start in range(0, len(ids), _AT_ONCE):
            page = self._file.select(name, "id, vector", ids[start : start + _AT_ONCE])
            for n, distances in enumerate(
                1 - asked @ unit_vectors([unpacked(vector) for _, vector in page]).T
            ):
                hits = [(page[at][0], float(distances[at])) for at in distances.argsort()[:count]]
                best[n] = heapq.nsmallest(count, best[n] + hits, key=lambda hit: hit[1])
        return best
