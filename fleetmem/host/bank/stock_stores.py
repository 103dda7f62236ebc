"""The files that Hy-Memory's own backends keep for embedded Qdrant and FAISS, read without their libraries."""

import hashlib
import io
import json
import pickle
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from fleetmem.host.layout import BankFiles
from fleetmem.host.sqlite_files import open_database

Payload = dict[str, Any]
_AT_ONCE = 500


def kind_of(files: BankFiles) -> str | None:
    """A folder may still hold a store that its owner has left, so the one that was changed last counts."""
    found = [
        *((path, "chroma") for path in files.vectors.glob(files.chroma.name)),
        *((path, "qdrant") for path in files.vectors.glob("collection/*/storage.sqlite")),
        *((path, "faiss") for path in _faiss_files(files.vectors)),
    ]
    if len(found) > 1:
        found.sort(key=lambda each: each[0].stat().st_mtime)
    return found[-1][1] if found else None


def collections(folder: Path, kind: str) -> Iterator[tuple[str, int, Iterator[Payload]]]:
    """Each one's name, width and rows."""
    if kind == "faiss":
        for path in _faiss_files(folder):
            with path.open("rb") as index:
                dims = int.from_bytes(index.read(8)[4:], "little")
            saved = json.loads(path.with_suffix(".json").read_bytes())
            yield path.stem, dims, (entry["payload"] for entry in saved["data"].values())
    else:
        for name, config in json.loads((folder / "meta.json").read_bytes())["collections"].items():
            yield name, config["vectors"]["size"], _points(folder / "collection" / name / "storage.sqlite")


def _faiss_files(folder: Path) -> Iterator[Path]:
    """Not those that a runner has taken in, which have been stale ever since."""
    for path in folder.glob("*.faiss"):
        mark, rows = path.with_suffix(".adopted"), path.with_suffix(".json")
        if not (mark.exists() and mark.read_text() == hashlib.sha256(rows.read_bytes()).hexdigest()):
            yield path


class _Inert:
    """Stands for every class that a pickle names, so that reading one runs nobody's code."""

    def __init__(self, *_: object) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


class _PointReader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type[_Inert]:
        return _Inert


def _points(file: Path) -> Iterator[Payload]:
    """A page at a time, since an open cursor blocks the sidecar's writes."""
    query, after = "SELECT rowid, point FROM points WHERE rowid > ? ORDER BY rowid LIMIT ?", 0
    with closing(open_database(file, timeout=10)) as db:
        while page := db.execute(query, (after, _AT_ONCE)).fetchall():
            after = page[-1][0]
            yield from (
                _PointReader(io.BytesIO(point)).load().state["__dict__"]["payload"] for _, point in page
            )
