"""Chroma reads every row that any one condition of a filter matches, and most rows match the user and the status.

So a search would take longer with each memory. Where a few rows settle the answer, they are read and tested here.
"""

from collections.abc import Callable
from functools import wraps
from itertools import compress
from typing import Any

from ..rows import BASIC_INFO, INTENTION
from .filters import matches

_RARE_LAYERS = [{"layer": {"$eq": layer}} for layer in (BASIC_INFO, INTENTION)]
_ROW_COST = 40  # Chroma filters about this many rows in the time that it takes to hand over one
_MOST_ROWS = 2000  # at once, for the runner's memory
_BREADTH = 100  # the matching rows that Chroma's own search weighs, so that none is less exact here


def take_shortcuts(kind: Any) -> None:
    get, query = kind.get, kind.query

    @wraps(get)
    def quick_get(collection: Any, **request: Any) -> Any:
        return get(collection, **request | (_by_name(get, collection, request) or {}))

    @wraps(query)
    def quick_query(collection: Any, **request: Any) -> Any:
        if narrower := _by_name(get, collection, request):
            return query(collection, **request | narrower)
        return _among_the_nearest(query, collection, request) or query(collection, **request)

    kind.get, kind.query = quick_get, quick_query


def _worth_reading(collection: Any) -> int:
    return min(int(collection.count()) // _ROW_COST, _MOST_ROWS)


def _by_name(get: Callable[..., Any], collection: Any, request: dict[str, Any]) -> dict[str, Any] | None:
    """For a layer of few rows, a filter that names the matching ones."""
    where = request.get("where") or {}
    layer = next((part for part in where.get("$and", []) if part in _RARE_LAYERS), None)
    if not layer:
        return None
    ids = get(collection, where=layer, include=[])["ids"]
    if len(ids) > _worth_reading(collection):
        return None
    rows = get(collection, ids=ids, include=["metadatas"])["metadatas"] if ids else []
    # Chroma refuses an empty list.
    return {"where": {"node_id": {"$in": [row["node_id"] for row in rows if matches(where, row)] or [""]}}}


def _among_the_nearest(query: Callable[..., Any], collection: Any, request: dict[str, Any]) -> Any:
    """The answer, if enough of the nearest rows of all match the filter."""
    where, count, include = request.get("where"), request["n_results"], request["include"]
    if not where or len(request["query_embeddings"]) != 1 or "metadatas" not in include:
        return None
    wanted, most = max(count, _BREADTH), _worth_reading(collection)
    width = 2 * wanted
    while width <= most:
        found = query(collection, **request | {"where": None, "n_results": width})
        kept = [matches(where, row) for row in found["metadatas"][0]]
        if sum(kept) >= wanted:
            return {part: [list(compress(found[part][0], kept))[:count]] for part in ["ids", *include]}
        width = int(1.5 * width * wanted / max(sum(kept), 1))
    return None
