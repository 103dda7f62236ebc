"""A Chroma server, by its HTTP API: Chroma's own client waits for ever, and cannot be given a timeout."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import httpx

from ...rows import Vector
from ...settings import StoreSettings
from ..vector_store import Record
from .index import STAMP, TIMEOUT, Filter, Hits, belongs_to
from .rows_file import RowsFile

_COLLECTIONS = "/api/v2/tenants/default_tenant/databases/default_database/collections"


class ServerError(Exception):
    pass


class ChromaServer:
    def __init__(self, settings: StoreSettings, folder: Path, file: RowsFile) -> None:
        key, self._url = settings.api_key, f"{settings.url}{_COLLECTIONS}"
        headers = {"X-Chroma-Token": key, "Authorization": f"Bearer {key}"} if key else {}
        self._http = httpx.Client(headers=headers, timeout=TIMEOUT)
        self._ids: dict[str, str] = {}

    def collections(self) -> list[str]:
        self._ids = {collection["name"]: collection["id"] for collection in self._ask("GET", "")}
        return list(self._ids)

    def count(self, name: str) -> int:
        return int(self._ask("GET", f"/{self._id(name)}/count"))

    def stamps(self, name: str) -> Iterator[tuple[str, str]]:
        for row_id, row in self._rows(name, 2000, "metadatas"):
            yield row_id, (row or {}).get(STAMP, "")

    def stock_rows(self, wanted: str | None) -> Iterator[tuple[str, str, Record]]:
        for name in filter(lambda name: belongs_to(name, wanted), self.collections()):
            for row_id, row, vector, text in self._rows(name, 200, "metadatas", "embeddings", "documents"):
                yield name, row_id, Record(row or {}, vector, text or "")

    def put(self, name: str, records: Mapping[str, Record]) -> None:
        if name not in self._ids:
            made = self._ask("POST", "", name=name, metadata={"hnsw:space": "cosine"}, get_or_create=True)
            self._ids[name] = made["id"]
        rows, vectors, texts = zip(*records.values(), strict=True)
        path = f"/{self._ids[name]}/upsert"
        self._ask("POST", path, ids=list(records), metadatas=rows, embeddings=vectors, documents=texts)

    def delete(self, name: str, ids: Sequence[str]) -> None:
        self._ask("POST", f"/{self._id(name)}/delete", ids=list(ids))

    def drop(self, name: str) -> None:
        self._ask("DELETE", f"/{name}")

    def nearest(self, name: str, vectors: Sequence[Vector], count: int, where: Filter) -> list[Hits]:
        asked = {"query_embeddings": [list(map(float, vector)) for vector in vectors], "where": where}
        found = self._ask("POST", f"/{self._id(name)}/query", n_results=count, include=["distances"], **asked)
        return [list(zip(*each, strict=True)) for each in zip(found["ids"], found["distances"], strict=True)]

    def close(self) -> None:
        self._http.close()

    def _id(self, name: str) -> str:
        if name not in self._ids and name not in self.collections():
            raise ServerError(f"it has no collection {name}")
        return self._ids[name]

    def _rows(self, name: str, at_once: int, *parts: str) -> Iterator[tuple[Any, ...]]:
        for offset in range(0, self.count(name), at_once):
            page = self._ask("POST", f"/{self._id(name)}/get", include=parts, limit=at_once, offset=offset)
            yield from zip(page["ids"], *(page[part] for part in parts), strict=True)

    def _ask(self, method: str, path: str, **body: object) -> Any:
        response = self._http.request(method, self._url + path, json=body or None)
        if not response.is_success:  # its message may quote a row
            raise ServerError(f"it answered {response.status_code} {response.reason_phrase}")
        return response.json()
