"""Chroma, watched at its own API: Hy-Memory swallows its errors, and can change it by no other way."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ..activity import Activity, FaultSource, current, note_fault
from ..errors import StoreOutageError
from ..logs import describe
from ..rows import BASIC_INFO, INTENTION, STATED_AT
from .chroma_shortcuts import take_shortcuts
from .mirrored import lookalike
from .undo_log import UndoLog
from .vector_store import PAGE, among, without_vectors

# Chroma binds a variable of SQLite's for each row that it is given or reads, and fails at 32,766.
_PAGE_WITHOUT_VECTORS = 2000
WHOLE = ["metadatas", "documents", "embeddings"]


class _Turns:
    """Many readers or one writer: a query can fail on a row that is only half added or removed."""

    def __init__(self) -> None:
        self._entrance = threading.Lock()
        self._left = threading.Condition()
        self._readers = 0

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._entrance, self._left:
            self._readers += 1
        try:
            yield
        finally:
            with self._left:
                self._readers -= 1
                self._left.notify_all()

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._entrance:
            with self._left:
                self._left.wait_for(lambda: not self._readers)
            yield


_turns = _Turns()


def _selected(get: Any, collection: Any, request: dict[str, Any]) -> list[str]:
    """Hy-Memory sets a limit to get the latest rows, or all of them. Chroma would give it the oldest."""
    where, limit = request.get("where"), request.get("limit")
    with _turns.reading():
        if not (where and limit) or request.get("offset"):
            return list(get(collection, include=[], **request)["ids"])
        ids: list[str] = get(collection, include=[], where=where)["ids"]
    if (shown := among.get()) is not None:
        # Given both ids and a filter, Chroma would take the time of a whole scan for each id.
        return list(filter(set(shown).__contains__, ids))
    # Basic info is a chain of changes, which is wrong without any one of them.
    return ids if {"layer": {"$eq": BASIC_INFO}} in where.get("$and", []) else ids[-limit:]


def _get(get: Any, collection: Any, /, **request: Any) -> Any:
    include = request.pop("include", ["metadatas", "documents"])
    if without_vectors.get():
        include = [part for part in include if part != "embeddings"]
    ids, only = request.get("ids"), {"where": request.get("where")}
    if ids is None:
        ids, only = _selected(get, collection, request), {}
        if not include:
            return {"ids": ids}
    # All of a bank's vectors in one call would hold the interpreter, and so every search, for seconds.
    size = PAGE if "embeddings" in include else _PAGE_WITHOUT_VECTORS
    whole: dict[str, list[Any]] = {part: [] for part in ["ids", "embeddings", *include]}
    for start in range(0, len(ids), size):
        with _turns.reading():
            page = get(collection, ids=ids[start : start + size], include=include, **only)
        if "embeddings" in include:
            page["embeddings"] = [vector.tolist() for vector in page["embeddings"]]
        for part in ["ids", *include]:
            whole[part] += page[part]
    return whole


def _query(query: Any, collection: Any, /, **request: Any) -> Any:
    conditions = (request.get("where") or {}).get("$and", [])
    if {"layer": {"$eq": INTENTION}} in conditions:
        # Hy-Memory retires expired intentions as it searches. Here it may not, and they would fill the limit.
        unexpired = [{"valid_until": {"$gte": int(time.time())}}, {"valid_until": {"$eq": ""}}]
        request["where"] = {"$and": [*conditions, {"$or": unexpired}]}
    with _turns.reading():
        return query(collection, **request)


def _remember(activity: Activity, collection: Any, request: dict[str, Any]) -> None:
    ids = request.get("ids") or collection.get(where=request["where"], include=[])["ids"]
    if not (new := [row_id for row_id in ids if row_id not in activity.before]):
        return
    include = WHOLE if activity.log else ["metadatas"]
    found = collection.get(ids=new, include=include)
    images = {row_id: {part: found[part][n] for part in include} for n, row_id in enumerate(found["ids"])}
    if activity.log:
        activity.log.keep((("row", collection.name, row_id), images.get(row_id)) for row_id in new)
    activity.before.update({i: images[i]["metadatas"] if i in images else None for i in new})


def _date(stated_at: int, request: dict[str, Any], in_place: bool) -> None:
    """Hy-Memory dates basic info by its delivery, and 2.x leaves a rewritten fact its old date."""
    for metadata in request.get("metadatas") or []:
        if in_place and "content" in metadata:
            metadata[STATED_AT] = stated_at
        elif metadata.get("layer") == BASIC_INFO:
            metadata["memory_at"] = stated_at


def _change(change: Any, collection: Any, **request: Any) -> Any:
    activity = current.get()
    if activity and activity.read_only:
        return None
    if activity:
        _remember(activity, collection, request)
        if activity.stated_at is not None:
            _date(activity.stated_at, request, in_place=change.__name__ == "update")
    ids, size = request.get("ids") or [], _PAGE_WITHOUT_VECTORS
    while change.__name__ == "delete" and len(ids) > size:
        with _turns.writing():
            change(collection, **request | {"ids": ids[:size]})
        ids = request["ids"] = ids[size:]
    with _turns.writing():
        return change(collection, **request)


def _watched(how: Callable[..., Any], original: Any, title: str) -> Callable[..., Any]:
    def call(collection: Any, **request: Any) -> Any:
        try:
            return how(original, collection, **request)
        except StoreOutageError as error:
            note_fault(FaultSource.OUTAGE, str(error))
            raise
        except Exception as error:
            note_fault(FaultSource.VECTORS, f"{title}'s {original.__name__} failed ({describe(error)})")
            raise

    return call


def watch_chroma() -> None:
    from chromadb.api.models.Collection import Collection

    take_shortcuts(Collection)
    ways: dict[str, Callable[..., Any]] = {"get": _get, "query": _query}
    ways.update(dict.fromkeys(("add", "upsert", "update", "delete"), _change))
    for name, how in ways.items():
        for kind, title in ((Collection, "Chroma"), (lookalike.Collection, "the rows file")):
            setattr(kind, name, _watched(how, getattr(kind, name), title))


def restore_rows(chroma: Any, log: UndoLog) -> None:
    for (name, row_id), image in log.of_kind("row").items():
        collection = chroma.get_collection(name)
        now = collection.get(ids=[row_id], include=WHOLE)
        if image is None:
            if now["ids"]:
                collection.delete(ids=[row_id])
            continue
        parts = {part: [value] for part, value in image.items()}
        if not now["ids"]:
            collection.add(ids=[row_id], **parts)
            continue
        # Chroma merges metadata, and None removes a key.
        parts["metadatas"] = [dict.fromkeys(now["metadatas"][0]) | image["metadatas"]]
        # Storing a vector again moves it in the index. Given a document alone, Chroma would embed it itself.
        if (now["embeddings"], now["documents"]) == (parts["embeddings"], parts["documents"]):
            del parts["embeddings"], parts["documents"]
        collection.update(ids=[row_id], **parts)
