"""Keeps a store equal to the rows file, and knows when it is not."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext

from ...errors import StoreOutageError
from ...logs import describe, log
from ...rows import Vector
from ...settings import StoreSettings
from ..vector_store import PAGE, Record
from .index import STAMP, Filter, ForeignRowsError, Hits, Index
from .rows_file import RowsFile

_LOOK_EVERY = 3.0


def to_mend(wanted: Mapping[str, str], found: Iterable[tuple[str, str]], name: str, owner: str) -> list[str]:
    """The ids whose stamps differ. A row of somebody else's is never removed."""
    lacking, stale = dict(wanted), []
    for row_id, stamp in found:
        if row_id not in wanted and not stamp.startswith(f"{owner} "):
            raise ForeignRowsError(name)
        if lacking.pop(row_id, None) != stamp:
            stale.append(row_id)
    return [*stale, *lacking]


class Mirror:
    """After a start and after any failure, it compares every row before a write may begin."""

    def __init__(self, file: RowsFile, settings: StoreSettings, open_index: Callable[[], Index]) -> None:
        self.problem: str | None = None
        self._file, self._owner, self._settings = file, file.owner, settings
        self._open_index, self._opened = open_index, list[Index]()
        self._state = threading.Condition()
        self._in_step = self._missed_a_change = self._comparing = False
        self._closed = threading.Event()

    def start(self) -> None:
        """A server is compared in the background, and answers searches meanwhile."""
        if self._settings.url is None:
            self._catch_up()
        threading.Thread(target=self._keep_in_step, daemon=True).start()

    def is_in_step(self, timeout: float | None) -> bool:
        """Waits for a comparison that is under way."""
        with self._state:
            self._state.wait_for(lambda: self._in_step or (self.problem and not self._comparing), timeout)
            return self._in_step

    @contextmanager
    def following(self, name: str, ids: Sequence[str]) -> Iterator[None]:
        """Inside, these rows change in the file. A store that fails to take them afterwards fails no write."""
        with self._state:
            yield
            self._missed_a_change |= not self._in_step
            try:
                if self._in_step:
                    self._send(name, ids)
            except Exception as error:  # noqa: BLE001 - it becomes the problem, and is mended by a catch-up
                self._fail(error)

    def nearest(self, name: str, vectors: Sequence[Vector], count: int, where: Filter) -> list[Hits]:
        if self.problem is None:
            try:
                with (
                    nullcontext() if self._settings.url else self._state
                ):  # the libraries are not thread-safe
                    return self._index.nearest(name, vectors, count, where)
            except Exception as error:  # noqa: BLE001 - raised below, as an outage
                self._fail(error)
        raise StoreOutageError(self.problem)

    def close(self) -> None:
        self._closed.set()
        if self._settings.url is None:
            with self._state:
                for index in self._opened:
                    index.close()

    @property
    def _index(self) -> Index:
        if not self._opened:
            self._opened.append(self._open_index())
        return self._opened[0]

    def _keep_in_step(self) -> None:
        while not self._closed.is_set():
            if self._in_step and self._settings.url:
                self._compare_counts()
            if not self._in_step:
                self._catch_up()
            self._closed.wait(_LOOK_EVERY)

    def _compare_counts(self) -> None:
        """A server that has lost its disk answers every search, with nothing."""
        with self._state:
            try:
                there = self._index.collections()
                for name in self._file.collections():
                    self._in_step &= self._file.count(name) == (
                        self._index.count(name) if name in there else 0
                    )
            except Exception as error:  # noqa: BLE001
                self._fail(error)

    def _catch_up(self) -> None:
        try:
            while not self._in_step:
                self._missed_a_change = False
                there = set(self._index.collections())
                self._comparing = True
                for name in self._file.collections():
                    self._mend(name, name in there)
                for name in self._file.dropped() & there:
                    self._drop(name)
                with self._state:
                    if not self._missed_a_change:
                        self._in_step, self.problem = True, None
        except Exception as error:  # noqa: BLE001
            self._fail(error)
        finally:
            with self._state:
                self._comparing = False
                self._state.notify_all()

    def _mend(self, name: str, exists: bool) -> None:
        wanted = {
            row_id: self._stamp(checksum) for row_id, checksum in self._file.select(name, "id, checksum")
        }
        ids = to_mend(wanted, self._index.stamps(name) if exists else (), name, self._owner)
        for start in range(0, len(ids), PAGE):
            self.problem = (
                f"{self._settings.title} is being filled again, and lacks {len(ids) - start:,} rows"
            )
            with self._state:
                self._send(name, ids[start : start + PAGE])

    def _drop(self, name: str) -> None:
        """Only if it still is this bank's: the name may have gone to another host since."""
        if all(stamp.startswith(f"{self._owner} ") for _, stamp in self._index.stamps(name)):
            self._index.drop(name)

    def _send(self, name: str, ids: Sequence[str]) -> None:
        for start in range(0, len(ids), PAGE):
            found = self._file.records(name, page := ids[start : start + PAGE])
            if gone := [row_id for row_id in page if row_id not in found]:
                self._index.delete(name, gone)
            if found:
                stamped = {
                    row_id: Record(row | {STAMP: self._stamp(checksum)}, vector, text)
                    for row_id, ((row, vector, text), checksum) in found.items()
                }
                self._index.put(name, stamped)

    def _stamp(self, checksum: int) -> str:
        return f"{self._owner} {checksum}"

    def _fail(self, error: Exception) -> None:
        what = str(error) if isinstance(error, ForeignRowsError) else f"fails ({describe(error)})"
        with self._state:
            if (problem := f"{self._settings.title} {what}") != self.problem:
                log.error("%s", problem)
            self._in_step, self.problem = False, problem
            self._state.notify_all()
