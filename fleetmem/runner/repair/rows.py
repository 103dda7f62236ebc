"""Repairs to the vector store's rows, a page at a time."""

import json
from collections.abc import Callable, Sequence

from ..errors import FaultError
from ..rows import RAW, Embed, Row, Vector, custom_of, linked
from ..stores.vector_store import PAGE, OneOf, Record, VectorCollection, VectorStore, embedded

Progress = Callable[[str], None]
Page = dict[str, Record]

_BUILDING = "fleetmem_building"


def clear_marks(collection: VectorCollection) -> int:
    """A digest passes over the facts that it has marked, even when their schemas are gone."""
    cleared = 0
    for page in collection.pages(collection.ids()):
        changes = {}
        for row_id, row in page.items():
            custom = custom_of(row)
            if (kept := {key: value for key, value in custom.items() if not key.startswith("s2_")}) != custom:
                changes[row_id] = {"custom": json.dumps(kept, ensure_ascii=False)}
        collection.update(changes)
        cleared += len(changes)
    return cleared


def hide_duplicates(collection: VectorCollection, arrivals: Sequence[str]) -> int:
    """Of two equal current facts, a correction would replace only one. The newer stays, or the one with a chain."""
    hidden = 0
    for page in collection.pages(arrivals):
        texts = sorted({row["content"] for row in page.values() if row["layer"] != RAW})
        if not texts:
            continue
        alike = collection.find({"content": OneOf(texts), "status": "active"})
        arrived, seen, changes = set(map(_sameness, page.values())), set(), {}
        for row_id, row in sorted(alike.items(), key=lambda item: _claim(item[1]), reverse=True):
            if _sameness(row) in seen and _sameness(row) in arrived and not _claim(row)[0]:
                changes[row_id] = {"status": "shadow", "is_latest": False}
            seen.add(_sameness(row))
        collection.update(changes)
        hidden += len(changes)
    return hidden


def _sameness(row: Row) -> tuple[object, ...]:
    return tuple(row.get(key) for key in ("user_id", "agent_id", "layer", "content", "valid_until"))


def _claim(row: Row) -> tuple[bool, int]:
    return bool(linked(row, "supersedes")), int(row.get("memory_at") or 0)


def copy_rows(
    old: VectorStore, new: VectorStore, rewrite: Callable[[Page], Page], progress: Progress
) -> None:
    for source in old.collections():
        target, ids = new.collection(source.name), source.ids()
        for start in range(0, len(ids), PAGE):
            target.put(page := rewrite(source.records(ids[start : start + PAGE])))
            progress(f"copied {start + len(page)} of {len(ids)} rows")
        if target.count() != len(ids):
            raise FaultError("the new collection does not hold the rows that it was given")


def gather(
    store: VectorStore, name: str, embed: Embed, progress: Progress, *, embed_all: bool
) -> tuple[int, list[str]]:
    """Bring all memories into one collection. Returns how many were embedded, and which came from another."""
    sources = [c for c in store.collections() if (embed_all if c.name == name else _has_memories(c))]
    sources.sort(key=lambda collection: collection.name != name)
    target = store.collection(_BUILDING if embed_all else name)
    total, done, arrivals = sum(source.count() for source in sources), 0, list[str]()
    for source in sources:
        for page in source.pages(source.ids()):
            there = target.get(list(page))  # a copy that a script once made, and may have changed since
            if new := {row_id: row for row_id, row in page.items() if row_id not in there}:
                target.put(records := embedded(new, embed))
                _require_findable(target, new, next(iter(records.values())).vector)
            arrivals += new if source.name != name and (len(sources) > 1 or not embed_all) else ()
            done += len(page)
            progress(f"embedded {done} of {total} rows")
    for source in sources:
        store.drop(source.name)
    if embed_all:
        target.rename(name)
    return done, arrivals


def _has_memories(collection: VectorCollection) -> bool:
    first = collection.oldest_id()
    return any(
        "node_id" in row and "layer" in row for row in collection.get([first] if first else []).values()
    )


def _require_findable(target: VectorCollection, rows: dict[str, Row], first_vector: Vector) -> None:
    stored = target.get(list(rows))
    if any(stored.get(row_id, {}).get("content") != row["content"] for row_id, row in rows.items()):
        raise FaultError("the new collection does not hold the rows that it was given")
    if not target.nearest([first_vector], 1)[0]:
        raise FaultError("a search of the new collection finds nothing")
