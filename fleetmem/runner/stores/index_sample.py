"""Can Chroma still find what it holds, and does the embedder still make the vectors that are in it?"""

import shutil
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..attempts.effects import RAW
from ..embedding import Vector, cosine
from ..logs import describe

_ENDS = 3  # rows taken from each end of a bank, since damage and a change of embedder both divide it by age
_SAME_PLACE = 1e-3  # a cosine distance
_SHORT_TEXT = 200  # characters. A longer text may have been shortened for the embedder.


@dataclass(frozen=True)
class IndexSample:
    rows: int
    sampled: int
    problem: str | None = None


def spread(count: int, size: int) -> list[int]:
    """About `size` positions among `count`: the first few, the last few, and the rest evenly between."""
    between = max(size - 2 * _ENDS, 0)
    middle = (count * (step + 1) // (between + 1) for step in range(between))
    return sorted({p for p in (*range(_ENDS), *middle, *range(count - _ENDS, count)) if 0 <= p < count})


def sample_index(collection: Any, size: int) -> IndexSample:
    """The index alone holds the vectors. Without it Chroma opens, counts and lists as usual, and finds nothing."""
    rows = 0
    try:
        rows = collection.count()
        vectors = _sampled(collection, rows, size, ["embeddings"])["embeddings"]
        nearest = (
            collection.query(query_embeddings=vectors, n_results=1, include=["distances"])["distances"]
            if vectors
            else []
        )
    except Exception as error:  # noqa: BLE001 - Chroma has one class for all that goes wrong inside it
        return IndexSample(rows, 0, f"Chroma cannot read the vectors of its own rows ({describe(error)})")
    missed = sum(not distances or distances[0] > _SAME_PLACE for distances in nearest)
    # The index is approximate, and a row may be deleted between the two calls, so a rare miss is no damage.
    problem = f"{missed} of {len(vectors)} rows are not found by their own vectors"
    return IndexSample(rows, len(vectors), problem if missed > max(len(vectors) // 5, 1) else None)


def stored_vectors(collection: Any, size: int) -> dict[str, Vector]:
    """The vectors of some old and some new texts. Short facts are taken where the bank has any."""
    found = _sampled(collection, collection.count(), 4 * size, ["metadatas", "embeddings"])
    pairs = list(zip(found["metadatas"], found["embeddings"], strict=True))
    pairs = [pair for pair in pairs if pair[0].get("layer") != RAW] or pairs
    pairs = [pair for pair in pairs if len(pair[0]["content"]) <= _SHORT_TEXT] or pairs
    return {pairs[position][0]["content"]: pairs[position][1] for position in spread(len(pairs), size)}


def likenesses(stored: dict[str, Vector], fresh: list[Vector]) -> list[float]:
    return [cosine(old, new) for old, new in zip(stored.values(), fresh, strict=True)]


def remove_index(vector_db: Path, collection: str) -> None:
    """Before every row is embedded again: Chroma will not even list a collection whose index it cannot load."""
    if not (file := vector_db / "chroma.sqlite3").exists():
        return
    query = "SELECT s.id FROM segments s JOIN collections c ON c.id = s.collection WHERE c.name = ?"
    with closing(sqlite3.connect(file)) as db:
        folders = [vector_db / segment for (segment,) in db.execute(query, (collection,))]
    for folder in filter(Path.exists, folders):
        shutil.rmtree(folder)


def _sampled(collection: Any, rows: int, size: int, include: list[str]) -> dict[str, list[Any]]:
    pages = (collection.get(limit=1, offset=position, include=[]) for position in spread(rows, size))
    found: dict[str, list[Any]] = collection.get(
        ids=list(dict.fromkeys(row_id for page in pages for row_id in page["ids"])), include=include
    )
    return found
