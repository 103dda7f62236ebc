"""A rows file and its mirror, as one vector store."""

import functools
import shutil
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from ...errors import StartCheck, StartError, StoreOutageError
from ...logs import describe
from ...settings import RunnerSettings, StoreSettings
from ..chroma import ChromaStore
from ..undo_log import sync_folder
from ..vector_store import Record, VectorStore
from . import rows_file
from .index import STAMP, ForeignRowsError, open_index
from .lookalike import Client
from .mirror import Mirror
from .rows_file import RowsFile

_FACTS_WAIT = 2.0


class MirroredStore(ChromaStore):
    _client: Client

    @classmethod
    def holds(cls, stores: Path) -> bool:
        return _path(stores).exists()

    @classmethod
    def remove_index(cls, stores: Path, collection: str) -> None:
        """Embedded Qdrant's files. The next start makes them from the rows file."""
        folder = cls.own_files(stores)
        if cls.holds(stores) and (folder / "meta.json").exists():
            shutil.rmtree(folder / "collection", ignore_errors=True)
            (folder / "meta.json").unlink()

    @classmethod
    def open(cls, stores: Path, settings: RunnerSettings) -> Self:
        return cls(Client(_open_file(stores, settings)))

    @classmethod
    def create(cls, stores: Path, settings: RunnerSettings, copy_of: VectorStore | None = None) -> Self:
        store = _store_of(settings)
        owner = copy_of.owner if isinstance(copy_of, MirroredStore) else store.owner
        return cls(Client(RowsFile.create(_path(stores), store.place, owner)))

    @classmethod
    def lend(cls, settings: RunnerSettings) -> None:
        import chromadb

        store, folder = _store_of(settings), cls.own_files(settings.stores)
        client = Client(_open_file(settings.stores, settings))
        client.file.add_collection(settings.collection_name)
        if settings.reaches_server or store.url is None:
            client.mirror = Mirror(
                client.file, store, functools.partial(open_index, store, folder, client.file)
            )
            client.mirror.start()
        library: Any = chromadb
        library.PersistentClient = lambda **_: client

    @property
    def owner(self) -> str:
        return self._client.file.owner

    def require_ready(self) -> None:
        if (mirror := self._client.mirror) and not mirror.is_in_step(None):
            raise StoreOutageError(mirror.problem)

    def facts(self) -> dict[str, Any] | None:
        if (mirror := self._client.mirror) is None:
            return None
        return {"in_step": mirror.is_in_step(_FACTS_WAIT), "problem": mirror.problem}

    def close(self) -> None:
        if self._client.mirror:
            self._client.mirror.close()


def _path(stores: Path) -> Path:
    return MirroredStore.own_files(stores) / rows_file.NAME


def _open_file(stores: Path, settings: RunnerSettings) -> RowsFile:
    if not _path(stores).exists():
        _take_over(_path(stores), settings)
    return RowsFile(_path(stores))


def _store_of(settings: RunnerSettings) -> StoreSettings:
    assert settings.store
    return settings.store


def _take_over(path: Path, settings: RunnerSettings) -> None:
    """A new rows file begins with what the store already holds. It is there whole, or not at all."""
    store, draft = _store_of(settings), path.with_suffix(".draft")
    for left in path.parent.glob(f"{draft.name}*"):
        left.unlink()
    try:
        with (
            closing(RowsFile.create(draft, store.place, store.owner)) as file,
            closing(open_index(store, path.parent, file)) as index,
        ):
            file.take_in(_unstamped(index.stock_rows(store.url and settings.collection_name), store))
    except ForeignRowsError as error:
        raise StartError(StartCheck.STORE, f"{store.title} {error}") from None
    except Exception as error:
        raise StartError(StartCheck.STORE, f"{store.title} fails ({describe(error)})") from error
    draft.rename(path)
    sync_folder(path.parent)


def _unstamped(
    rows: Iterable[tuple[str, str, Record]], store: StoreSettings
) -> Iterator[tuple[str, str, Record]]:
    for name, row_id, record in rows:
        if (stamp := record.row.pop(STAMP, None)) and store.url and not stamp.startswith(f"{store.owner} "):
            raise ForeignRowsError(name)
        yield name, row_id, record
