"""What the runner asks of a vector store and of its collections."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from ..rows import Embed, Row, Vector
from ..settings import RunnerSettings
from .undo_log import UndoLog

PAGE = 100

# While this is set, a watched store leaves out the vectors that Hy-Memory asks for and does not use.
without_vectors = ContextVar("without_vectors", default=False)
# While this is set, a watched store gives Hy-Memory's listings only rows among these ids, and all of those.
among = ContextVar[Sequence[str] | None]("among", default=None)


@dataclass(frozen=True)
class OneOf:
    values: list[str]


@dataclass(frozen=True)
class Between:
    above: int
    up_to: int


Where = Mapping[str, str | OneOf | Between]  # by field; a row must meet them all


class Record(NamedTuple):
    row: Row
    vector: Vector
    text: str


def embedded(rows: Mapping[str, Row], embed: Embed) -> dict[str, Record]:
    texts = [row["content"] for row in rows.values()]
    return dict(zip(rows, map(Record, rows.values(), embed(texts), texts), strict=True))


class Neighbour(NamedTuple):
    row: Row
    distance: float  # 1 - cosine


class VectorCollection(Protocol):
    """Rows by id, oldest first. An id that names no row is left out of an answer."""

    @property
    def name(self) -> str: ...

    def rename(self, name: str) -> None: ...

    def count(self) -> int: ...

    def ids(self, where: Where | None = None) -> list[str]: ...

    def oldest_id(self) -> str | None: ...

    def find(self, where: Where) -> dict[str, Row]: ...

    def get(self, ids: Sequence[str]) -> dict[str, Row]: ...

    def records(self, ids: Sequence[str]) -> dict[str, Record]: ...

    def nearest(self, vectors: list[Vector], count: int, where: Where | None = None) -> list[list[Neighbour]]:
        """For each vector, nearest first."""

    def close_to(self, ids: Sequence[str], count: int, distance: float, where: Where) -> dict[str, list[str]]:
        """For each row, the ids of its nearest rows within that distance, itself among them."""

    def put(self, records: Mapping[str, Record]) -> None: ...

    def update(self, changes: Mapping[str, Row]) -> None:
        """Fields that a change does not name stay as they are."""

    def delete(self, ids: Sequence[str]) -> None: ...

    def pages(self, ids: Sequence[str]) -> Iterator[dict[str, Row]]:
        for start in range(0, len(ids), PAGE):
            yield self.get(ids[start : start + PAGE])


class OpenedStore(NamedTuple):
    """The store as Hy-Memory has opened it."""

    store: "VectorStore"
    collection: VectorCollection
    to_row: Callable[[dict[str, Any]], Row]  # from Hy-Memory's payload of a memory


class VectorStore(Protocol):
    """`stores` is the folder of a bank's stores. The module must import without the store's library."""

    lazy_modules: ClassVar[tuple[str, ...]]  # what would otherwise be imported while an agent waits

    @classmethod
    def watch(cls) -> None:
        """Note each failure in the current activity, and each row in its undo log before the row changes.

        A read-only activity changes nothing.
        """

    @classmethod
    def own_files(cls, stores: Path) -> Path: ...

    @classmethod
    def remove_index(cls, stores: Path, collection: str) -> None:
        """Before the store is opened to embed every row again."""

    @classmethod
    def holds(cls, stores: Path) -> bool:
        """Whether its files are there."""

    @classmethod
    def open(cls, stores: Path, settings: RunnerSettings) -> Self:
        """For a repair, so it changes nothing outside `stores`."""

    @classmethod
    def create(cls, stores: Path, settings: RunnerSettings, copy_of: "VectorStore | None" = None) -> Self:
        """As `open`, for a store that begins empty."""

    @classmethod
    def lend(cls, settings: RunnerSettings) -> None:
        """Just before Hy-Memory opens its store."""

    @classmethod
    def adopt(cls, attribute: Callable[[str], Any]) -> OpenedStore:
        """`attribute` gives a private attribute of Hy-Memory's own store, or stops the start and names it."""

    def collections(self) -> list[VectorCollection]: ...

    def collection(self, name: str) -> VectorCollection:
        """It is made if it is not there."""

    def drop(self, name: str) -> None: ...

    def require_ready(self) -> None:
        """Raises StoreOutageError unless a search would find all that is stored."""

    def facts(self) -> dict[str, Any] | None:
        """None for a store that has no outages."""

    def close(self) -> None: ...

    def restore(self, log: UndoLog) -> None:
        """Put back the rows that `watch` noted. Safe to repeat, from any point."""
