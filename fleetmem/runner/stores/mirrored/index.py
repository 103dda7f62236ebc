"""What a mirror asks of its store."""

import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from ...rows import Vector
from ...settings import StoreSettings
from ..vector_store import Record
from .rows_file import RowsFile

STAMP = "fleetmem_stamp"  # in each row of a store: the bank that put it there, and its checksum
TIMEOUT = 20

Filter = Mapping[str, Any] | None  # in Chroma's language
Hits = list[tuple[str, float]]  # ids and cosine distances, nearest first

# Each with its library, which its module imports.
INDEXES = {
    "chroma": ("chroma_server:ChromaServer", "httpx"),
    "faiss": ("faiss_index:FaissIndex", "faiss"),
    "qdrant": ("qdrant:Qdrant", "qdrant_client"),
}


class ForeignRowsError(Exception):
    def __init__(self, name: str) -> None:
        super().__init__(f"holds rows in {name} that this host did not put there")


class Searchable(Protocol):
    def nearest(self, name: str, vectors: Sequence[Vector], count: int, where: Filter) -> list[Hits]: ...


class Index(Searchable, Protocol):
    """`name` is a collection's. Only `put` and `collections` may be asked about one that is not there."""

    def __init__(self, settings: StoreSettings, folder: Path, file: RowsFile) -> None: ...

    def collections(self) -> list[str]: ...

    def count(self, name: str) -> int: ...

    def stamps(self, name: str) -> Iterator[tuple[str, str]]:
        """By id. It is empty for a row that fleetmem did not put there."""

    def stock_rows(self, wanted: str | None) -> Iterator[tuple[str, str, Record]]:
        """Collection, id and record of all that is there before a bank's first start.

        With `wanted`, only of that collection and of those that Hy-Memory keeps beside it.
        """

    def put(self, name: str, records: Mapping[str, Record]) -> None: ...

    def delete(self, name: str, ids: Sequence[str]) -> None: ...

    def drop(self, name: str) -> None: ...

    def close(self) -> None: ...


def open_index(settings: StoreSettings, folder: Path, file: RowsFile) -> Index:
    index: Index = pkgutil.resolve_name(f"{__package__}.{INDEXES[settings.kind][0]}")(settings, folder, file)
    return index


def belongs_to(name: str, wanted: str | None) -> bool:
    return wanted in (None, name) or name in (f"{wanted}_entities", f"{wanted}_tag_index")
