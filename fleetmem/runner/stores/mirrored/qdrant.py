"""Qdrant, embedded or as a server, with its points as Hy-Memory's own backend lays them out."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qdrant_client import QdrantClient, models

from ...rows import Vector
from ...settings import StoreSettings
from ..filters import parts_of
from ..vector_store import Record
from .index import STAMP, TIMEOUT, Filter, Hits, belongs_to
from .payloads import payload_of, record_of
from .rows_file import RowsFile
from .scan import Scan

_INDEXED = ("user_id", "agent_id", "isolation_key", "status", "layer", "source")


def _condition(where: Mapping[str, Any]) -> Any:
    key, operator, value = parts_of(where)
    if not key:
        return models.Filter(**{"must" if operator == "$and" else "should": list(map(_condition, value))})
    if operator not in ("$eq", "$ne", "$in", "$nin"):
        return models.FieldCondition(key=key, range=models.Range(**{operator[1:]: value}))
    any_of = [
        models.IsEmptyCondition(is_empty=models.PayloadField(key=key))
        if each == ""
        else models.FieldCondition(key=key, match=models.MatchValue(value=each))
        for each in (value if isinstance(value, list) else [value])
    ]
    return models.Filter(**{"should" if operator in ("$eq", "$in") else "must_not": any_of})


class Qdrant:
    def __init__(self, settings: StoreSettings, folder: Path, file: RowsFile) -> None:
        self._is_server = settings.url is not None
        self._known: list[str] = []
        self._scan = Scan(file)
        self._client = (
            # With no `port`, a URL that names none would get 6333.
            QdrantClient(
                settings.url, port=None, api_key=settings.api_key, timeout=TIMEOUT, check_compatibility=False
            )
            if self._is_server
            else QdrantClient(path=str(folder), force_disable_check_same_thread=True)
        )

    def collections(self) -> list[str]:
        self._known = [collection.name for collection in self._client.get_collections().collections]
        return self._known

    def count(self, name: str) -> int:
        return int(self._client.count(name).count)

    def stamps(self, name: str) -> Iterator[tuple[str, str]]:
        for point in self._points(name, 10_000, with_payload=[STAMP]):
            yield str(point.id), point.payload.get(STAMP, "")

    def stock_rows(self, wanted: str | None) -> Iterator[tuple[str, str, Record]]:
        for name in self.collections():
            for point in self._points(name, 1000, with_vectors=True) if belongs_to(name, wanted) else ():
                vector = point.vector[""] if isinstance(point.vector, dict) else point.vector
                yield name, str(point.id), record_of(point.payload, vector)

    def put(self, name: str, records: Mapping[str, Record]) -> None:
        points = [
            models.PointStruct(id=row_id, vector=vector, payload=payload_of(row))
            for row_id, (row, vector, _) in records.items()
        ]
        if name not in self._known and name not in self.collections():
            size = len(points[0].vector)
            self._client.create_collection(
                name, models.VectorParams(size=size, distance=models.Distance.COSINE)
            )
            for field in _INDEXED if self._is_server else ():
                self._client.create_payload_index(name, field, models.PayloadSchemaType.KEYWORD)
        self._client.upsert(name, points)

    def delete(self, name: str, ids: Sequence[str]) -> None:
        self._client.delete(name, models.PointIdsList(points=list(ids)))

    def drop(self, name: str) -> None:
        self._client.delete_collection(name)

    def nearest(self, name: str, vectors: Sequence[Vector], count: int, where: Filter) -> list[Hits]:
        if where and len(vectors) > 1 and not self._is_server:
            # Embedded, it would test the filter on every row again for each vector, in Python.
            return self._scan.nearest(name, vectors, count, where)
        only = models.Filter(must=[_condition(where)]) if where else None
        requests = [models.QueryRequest(query=list(vector), filter=only, limit=count) for vector in vectors]
        answers = self._client.query_batch_points(name, requests)
        return [[(str(point.id), 1 - point.score) for point in answer.points] for answer in answers]

    def close(self) -> None:
        self._client.close()

    def _points(self, name: str, at_once: int, **parts: Any) -> Iterator[Any]:
        points, offset = self._client.scroll(name, limit=at_once, **parts)
        yield from points
        while offset is not None:
            points, offset = self._client.scroll(name, limit=at_once, offset=offset, **parts)
            yield from points
