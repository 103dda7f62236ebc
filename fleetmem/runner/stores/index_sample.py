"""Can the store still find what it holds, and does the embedder still make the vectors that are in it?"""

from dataclasses import dataclass

from ..logs import describe
from ..rows import RAW, Vector
from .vector_store import Record, VectorCollection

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


def sample_index(collection: VectorCollection, size: int) -> IndexSample:
    """The index alone holds the vectors. Without it a store opens, counts and lists as usual, and finds nothing."""
    rows = 0
    try:
        rows = collection.count()
        vectors = [record.vector for record in _sampled(collection, size)]
        nearest = collection.nearest(vectors, 1) if vectors else []
    except Exception as error:  # noqa: BLE001 - Chroma has one class for all that goes wrong inside it
        problem = f"Chroma cannot read the vectors of its own rows ({describe(error)})"
        return IndexSample(rows, 0, problem)
    missed = sum(not found or found[0].distance > _SAME_PLACE for found in nearest)
    # The index is approximate, and a row may be deleted between the two calls, so a rare miss is no damage.
    problem = f"{missed} of {len(vectors)} rows are not found by their own vectors"
    return IndexSample(rows, len(vectors), problem if missed > max(len(vectors) // 5, 1) else None)


def stored_vectors(collection: VectorCollection, size: int) -> dict[str, Vector]:
    """The vectors of some old and some new texts. Short facts are taken where the bank has any."""
    found = _sampled(collection, 4 * size)
    found = [record for record in found if record.row.get("layer") != RAW] or found
    found = [record for record in found if len(record.row["content"]) <= _SHORT_TEXT] or found
    return {found[position].row["content"]: found[position].vector for position in spread(len(found), size)}


def _sampled(collection: VectorCollection, size: int) -> list[Record]:
    ids = (
        collection.ids()
    )  # in one call, since Chroma scans the bank for each row that is asked for by position
    chosen = [ids[position] for position in spread(len(ids), size)]
    return list(collection.records(chosen).values())
