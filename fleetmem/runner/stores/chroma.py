"""Chroma as a vector store. Its calls pass through `chroma_watch`, as Hy-Memory's do."""

import shutil
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from ..rows import Row, Vector
from ..settings import RunnerSettings
from .chroma_watch import WHOLE, restore_rows, watch_chroma
from .undo_log import UndoLog
from .vector_store import Between, Neighbour, OneOf, OpenedStore, Record, VectorCollection, VectorStore, Where

_FILE = "chroma.sqlite3"


def chroma_filter(where: Where | None) -> dict[str, Any] | None:
    conditions: list[dict[str, Any]] = []
    for key, wanted in (where or {}).items():
        if isinstance(wanted, Between):
            conditions += [{key: {"$gt": wanted.above}}, {key: {"$lte": wanted.up_to}}]
        else:
            conditions.append({key: {"$in": wanted.values} if isinstance(wanted, OneOf) else wanted})
    # Chroma refuses an `$and` of fewer than two.
    return {"$and": conditions} if len(conditions) > 1 else next(iter(conditions), None)


class ChromaCollection(VectorCollection):
    def __init__(self, collection: Any) -> None:
        self._collection = collection

    @property
    def name(self) -> str:
        return str(self._collection.name)

    def rename(self, name: str) -> None:
        self._collection.modify(name=name)

    def count(self) -> int:
        return int(self._collection.count())

    def ids(self, where: Where | None = None) -> list[str]:
        return list(self._collection.get(where=chroma_filter(where), include=[])["ids"])

    def oldest_id(self) -> str | None:
        return next(iter(self._collection.get(limit=1, include=[])["ids"]), None)

    def find(self, where: Where) -> dict[str, Row]:
        return self._rows(where=chroma_filter(where))

    def get(self, ids: Sequence[str]) -> dict[str, Row]:
        return self._rows(ids=list(ids)) if ids else {}

    def records(self, ids: Sequence[str]) -> dict[str, Record]:
        found = self._collection.get(ids=list(ids), include=WHOLE)
        records = map(Record, found["metadatas"], found["embeddings"], found["documents"])
        return dict(zip(found["ids"], records, strict=True))

    def nearest(self, vectors: list[Vector], count: int, where: Where | None = None) -> list[list[Neighbour]]:
        found = self._collection.query(
            query_embeddings=vectors,
            n_results=count,
            where=chroma_filter(where),
            include=["metadatas", "distances"],
        )
        return [
            list(map(Neighbour, *each)) for each in zip(found["metadatas"], found["distances"], strict=True)
        ]

    def close_to(self, ids: Sequence[str], count: int, distance: float, where: Where) -> dict[str, list[str]]:
        own = self._collection.get(ids=list(ids), include=["embeddings"]) if ids else None
        if not (own and own["ids"]):
            return {}
        found = self._collection.query(
            query_embeddings=own["embeddings"],
            n_results=count,
            where=chroma_filter(where),
            include=["distances"],
        )
        return {
            row_id: [other for other, far in zip(others, distances, strict=True) if far <= distance]
            for row_id, others, distances in zip(own["ids"], found["ids"], found["distances"], strict=True)
        }

    def put(self, records: Mapping[str, Record]) -> None:
        rows, vectors, texts = map(list, zip(*records.values(), strict=True))
        self._collection.upsert(ids=list(records), metadatas=rows, embeddings=vectors, documents=texts)

    def update(self, changes: Mapping[str, Row]) -> None:
        if changes:
            self._collection.update(ids=list(changes), metadatas=list(changes.values()))

    def delete(self, ids: Sequence[str]) -> None:
        self._collection.delete(ids=list(ids))

    def _rows(self, **selection: Any) -> dict[str, Row]:
        found = self._collection.get(include=["metadatas"], **selection)
        return dict(zip(found["ids"], found["metadatas"], strict=True))


class ChromaStore(VectorStore):
    lazy_modules = (
        "hy_memory.data.vector_store_chroma",
        "chromadb.api.rust",
        "chromadb.telemetry.product.posthog",
    )

    def __init__(self, client: Any) -> None:
        self._client = client

    @classmethod
    def watch(cls) -> None:
        watch_chroma()

    @classmethod
    def own_files(cls, stores: Path) -> Path:
        return stores / "vector_db"

    @classmethod
    def remove_index(cls, stores: Path, collection: str) -> None:
        """Chroma will not even list a collection whose index it cannot load."""
        vector_db = cls.own_files(stores)
        if not (file := vector_db / _FILE).exists():
            return
        query = "SELECT s.id FROM segments s JOIN collections c ON c.id = s.collection WHERE c.name = ?"
        with closing(sqlite3.connect(file)) as db:
            folders = [vector_db / segment for (segment,) in db.execute(query, (collection,))]
        for folder in filter(Path.exists, folders):
            shutil.rmtree(folder)

    @classmethod
    def holds(cls, stores: Path) -> bool:
        return (cls.own_files(stores) / _FILE).exists()

    @classmethod
    def open(cls, stores: Path, settings: RunnerSettings) -> Self:
        import chromadb

        return cls(chromadb.PersistentClient(path=str(cls.own_files(stores))))

    @classmethod
    def create(cls, stores: Path, settings: RunnerSettings, copy_of: VectorStore | None = None) -> Self:
        return cls.open(stores, settings)

    @classmethod
    def lend(cls, settings: RunnerSettings) -> None:
        """Hy-Memory opens it itself."""

    @classmethod
    def adopt(cls, attribute: Callable[[str], Any]) -> OpenedStore:
        store, collection = cls(attribute("_client")), ChromaCollection(attribute("_collection"))
        return OpenedStore(store, collection, attribute("_payload_to_chroma_metadata"))

    def collections(self) -> list[VectorCollection]:
        return [ChromaCollection(collection) for collection in self._client.list_collections()]

    def collection(self, name: str) -> VectorCollection:
        return ChromaCollection(
            self._client.get_or_create_collection(name, metadata={"hnsw:space": "cosine"})
        )

    def drop(self, name: str) -> None:
        self._client.delete_collection(name)

    def require_ready(self) -> None:
        """It is, once it is open."""

    def facts(self) -> dict[str, Any] | None:
        return None

    def close(self) -> None:
        """Hy-Memory closes it itself."""

    def restore(self, log: UndoLog) -> None:
        restore_rows(self._client, log)
