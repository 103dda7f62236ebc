"""The part of Chroma's API that Hy-Memory uses, over a rows file.

So Hy-Memory runs one and the same code on every store, and `chroma_watch` sees all that it does.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from ...rows import Vector
from ..vector_store import Record
from .index import Filter, Searchable
from .mirror import Mirror
from .rows_file import RowsFile, unpacked

_PARTS: dict[str, tuple[str, Any]] = {
    "ids": ("id", str),
    "metadatas": ("fields", json.loads),
    "documents": ("text", str),
    "embeddings": ("vector", unpacked),
}


class Client:
    """With no mirror, no store is touched, and a search reads every vector."""

    def __init__(self, file: RowsFile, mirror: Mirror | None = None) -> None:
        self.file, self.mirror = file, mirror

    def list_collections(self) -> list["Collection"]:
        return [self.get_collection(name) for name in self.file.collections()]

    def get_collection(self, name: str) -> "Collection":
        return Collection(self.file, self.mirror, name)

    def get_or_create_collection(self, name: str, metadata: object = None) -> "Collection":
        self.file.add_collection(name)
        return self.get_collection(name)

    def delete_collection(self, name: str) -> None:
        self.file.drop(name)


class Collection:
    def __init__(self, file: RowsFile, mirror: Mirror | None, name: str) -> None:
        self._file, self._mirror, self.name = file, mirror, name

    def modify(self, name: str) -> None:
        self._file.rename(self.name, name)
        self.name = name

    def count(self) -> int:
        return self._file.count(self.name)

    def get(self, include: Sequence[str] = ("metadatas", "documents"), **selection: Any) -> dict[str, Any]:
        return self._get(include, **selection)

    def query(
        self, query_embeddings: Sequence[Vector], n_results: int, include: Sequence[str], where: Filter = None
    ) -> dict[str, Any]:
        parts = [part for part in include if part != "distances"]
        answer: dict[str, list[Any]] = {part: [] for part in ["ids", "distances", *parts]}
        is_empty = self._file.collections()[self.name] is None  # the store need not have it yet
        for hits in (
            [[] for _ in query_embeddings]
            if is_empty
            else self._searchable().nearest(self.name, query_embeddings, n_results, where)
        ):
            distances = dict(hits)
            # The file has the last word on what a row says, and on whether it is still there.
            found = self._get(parts, ids=list(distances), where=where)
            found["distances"] = [distances[row_id] for row_id in found["ids"]]
            order = sorted(range(len(found["ids"])), key=found["distances"].__getitem__)
            for part, values in found.items():
                answer[part].append([values[n] for n in order])
        return answer

    def add(self, **request: Any) -> None:
        self._merge(**request)

    def upsert(self, **request: Any) -> None:
        self._merge(**request)

    def update(self, **request: Any) -> None:
        self._merge(only_known=True, **request)

    def delete(self, **selection: Any) -> None:
        ids = self._get((), **selection)["ids"]
        with self._changing(ids):
            self._file.delete(self.name, ids)

    def _get(self, include: Sequence[str], **selection: Any) -> dict[str, Any]:
        parts = {part: _PARTS[part] for part in ["ids", *include]}
        rows = self._file.select(self.name, ", ".join(column for column, _ in parts.values()), **selection)
        return {part: [read(row[n]) for row in rows] for n, (part, (_, read)) in enumerate(parts.items())}

    def _merge(self, ids: Sequence[str], only_known: bool = False, **parts: Sequence[Any]) -> None:
        """As in Chroma, what is not given stays, and None removes a field."""
        old, new = self._file.records(self.name, ids), {}
        for n, row_id in enumerate(ids):
            if row_id in old or not only_known:
                row, vector, text = old[row_id][0] if row_id in old else Record({}, [], "")
                given = {part: values[n] for part, values in parts.items()}
                row = {
                    key: value
                    for key, value in (row | given.get("metadatas", {})).items()
                    if value is not None
                }
                new[row_id] = Record(row, given.get("embeddings", vector), given.get("documents", text))
        with self._changing(list(new)):
            self._file.put(self.name, new)

    def _changing(self, ids: Sequence[str]) -> AbstractContextManager[None]:
        return self._mirror.following(self.name, ids) if self._mirror else nullcontext()

    def _searchable(self) -> Searchable:
        if self._mirror:
            return self._mirror
        from .scan import Scan

        return Scan(self._file)
