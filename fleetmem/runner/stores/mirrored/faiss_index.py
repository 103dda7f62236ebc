"""FAISS, in memory. It is filled at each start: Hy-Memory would write all of its files anew for every change."""

import hashlib
import itertools
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import faiss
import numpy

from ...rows import Vector
from ...settings import StoreSettings
from ..vector_store import Record
from .index import STAMP, Filter, ForeignRowsError, Hits
from .payloads import record_of
from .rows_file import RowsFile
from .scan import unit_vectors

# Beside a stock server's files, which stay as they are: their checksum when they were taken in.
_ADOPTED = ".adopted"


def _checksum(index: Path) -> str:
    with index.with_suffix(".json").open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_stale(index: Path) -> bool:
    return (mark := index.with_suffix(_ADOPTED)).exists() and mark.read_text() == _checksum(index)


def _require_unchanged(index: Path) -> None:
    if not (mark := index.with_suffix(_ADOPTED)).exists() or not mark.stat().st_size:
        mark.write_text(_checksum(index))
    elif not _is_stale(index):
        raise ForeignRowsError(index.stem)


class _Collection:
    def __init__(self, dims: int) -> None:
        self.vectors: Any = faiss.IndexIDMap(faiss.IndexFlatIP(dims))
        self.stamps: dict[str, str] = {}
        self.labels: dict[str, int] = {}  # FAISS knows a vector by a number
        self.rows: dict[int, tuple[str, int]] = {}  # by label: the row's id, and its vector's checksum


class FaissIndex:
    def __init__(self, settings: StoreSettings, folder: Path, file: RowsFile) -> None:
        self._folder, self._file = folder, file
        self._collections: dict[str, _Collection] = {}
        self._labels = itertools.count()

    def collections(self) -> list[str]:
        for path in self._folder.glob("*.faiss"):
            _require_unchanged(path)
        return list(self._collections)

    def count(self, name: str) -> int:
        return len(self._collections[name].stamps)

    def stamps(self, name: str) -> Iterator[tuple[str, str]]:
        return iter(self._collections[name].stamps.items())

    def stock_rows(self, wanted: str | None) -> Iterator[tuple[str, str, Record]]:
        for path in self._folder.glob("*.faiss"):
            if _is_stale(path):
                continue
            path.with_suffix(_ADOPTED).unlink(missing_ok=True)
            vectors, saved = faiss.read_index(str(path)), json.loads(path.with_suffix(".json").read_bytes())
            for row_id, entry in saved["data"].items():
                yield (
                    path.stem,
                    row_id,
                    record_of(entry["payload"], vectors.reconstruct(entry["idx"]).tolist()),
                )

    def put(self, name: str, records: Mapping[str, Record]) -> None:
        vectors = dict(
            zip(records, unit_vectors([record.vector for record in records.values()]), strict=True)
        )
        if name not in self._collections:
            self._collections[name] = _Collection(len(next(iter(vectors.values()))))
        held = self._collections[name]
        # A removal moves every later vector, so a row whose vector is the same stays where it is.
        marks = {row_id: (row_id, zlib.crc32(vector)) for row_id, vector in vectors.items()}
        new = [row_id for row_id in records if held.rows.get(held.labels.get(row_id, -1)) != marks[row_id]]
        self.delete(name, new)
        if labels := {row_id: next(self._labels) for row_id in new}:
            held.vectors.add_with_ids(numpy.array([vectors[i] for i in new]), numpy.array([*labels.values()]))
            held.labels |= labels
            held.rows |= {label: marks[row_id] for row_id, label in labels.items()}
        held.stamps |= {row_id: record.row[STAMP] for row_id, record in records.items()}

    def delete(self, name: str, ids: Sequence[str]) -> None:
        held = self._collections[name]
        if labels := [held.labels.pop(row_id) for row_id in ids if row_id in held.labels]:
            held.vectors.remove_ids(numpy.array(labels))
            for label in labels:
                del held.stamps[held.rows.pop(label)[0]]

    def drop(self, name: str) -> None:
        del self._collections[name]

    def nearest(self, name: str, vectors: Sequence[Vector], count: int, where: Filter) -> list[Hits]:
        held = self._collections[name]
        allowed = [held.labels[i] for (i,) in self._file.select(name, "id", where=where) if i in held.labels]
        if not allowed:
            return [[] for _ in vectors]
        selector = faiss.IDSelectorBatch(numpy.array(allowed))
        scores, labels = held.vectors.search(
            unit_vectors(vectors), min(count, len(allowed)), params=faiss.SearchParameters(sel=selector)
        )
        return [
            [(held.rows[label][0], 1 - score) for label, score in zip(*found, strict=True)]
            for found in zip(labels.tolist(), scores.tolist(), strict=True)
        ]

    def close(self) -> None:
        self._collections.clear()
