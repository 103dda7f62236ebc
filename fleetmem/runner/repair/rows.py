"""Repairs to Chroma's rows, a page at a time."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..attempts.effects import RAW, Row
from ..embedding import Vector
from ..errors import FaultError
from ..stores.chroma_watch import PAGE, read_rows

Embed = Callable[[Sequence[str]], list[Vector]]
Progress = Callable[[str], None]

_BUILDING = "fleetmem_building"


def ids_in(collection: Any, **selection: Any) -> list[str]:
    return list(collection.get(include=[], **selection)["ids"])


def pages(collection: Any, ids: Sequence[str]) -> Iterator[dict[str, Row]]:
    for start in range(0, len(ids), PAGE):
        yield read_rows(collection, ids=list(ids[start : start + PAGE]))


def update(collection: Any, changes: dict[str, Row]) -> None:
    if changes:
        collection.update(ids=list(changes), metadatas=list(changes.values()))


def clear_marks(collection: Any, ids: Sequence[str]) -> int:
    """A digest passes over the facts that it has marked, even when their schemas are gone."""
    cleared = 0
    for page in pages(collection, ids):
        changes = {}
        for row_id, row in page.items():
            custom = json.loads(row.get("custom") or "{}")
            if (kept := {key: value for key, value in custom.items() if not key.startswith("s2_")}) != custom:
                changes[row_id] = {"custom": json.dumps(kept, ensure_ascii=False)}
        update(collection, changes)
        cleared += len(changes)
    return cleared


def hide_duplicates(collection: Any, arrivals: Sequence[str]) -> int:
    """Of two equal current facts, a correction would replace only one. The newer stays, or the one with a chain."""
    hidden = 0
    for page in pages(collection, arrivals):
        texts = sorted({row["content"] for row in page.values() if row["layer"] != RAW})
        if not texts:
            continue
        alike = read_rows(collection, where={"$and": [{"content": {"$in": texts}}, {"status": "active"}]})
        arrived, seen, changes = set(map(_sameness, page.values())), set(), {}
        for row_id, row in sorted(alike.items(), key=lambda item: _claim(item[1]), reverse=True):
            if _sameness(row) in seen and _sameness(row) in arrived and not _claim(row)[0]:
                changes[row_id] = {"status": "shadow", "is_latest": False}
            seen.add(_sameness(row))
        update(collection, changes)
        hidden += len(changes)
    return hidden


def _sameness(row: Row) -> tuple[object, ...]:
    return tuple(row.get(key) for key in ("user_id", "agent_id", "layer", "content", "valid_until"))


def _claim(row: Row) -> tuple[bool, int]:
    return bool(json.loads(row.get("supersedes") or "[]")), int(row.get("memory_at") or 0)


def gather(
    chroma: Any, name: str, embed: Embed, progress: Progress, *, embed_all: bool
) -> tuple[int, list[str]]:
    """Bring all memories into one collection. Returns how many were embedded, and which came from another."""
    sources = [c for c in chroma.list_collections() if (embed_all if c.name == name else _has_memories(c))]
    sources.sort(key=lambda collection: collection.name != name)
    target = chroma.get_or_create_collection(
        _BUILDING if embed_all else name, metadata={"hnsw:space": "cosine"}
    )
    total, done, arrivals = sum(source.count() for source in sources), 0, list[str]()
    for source in sources:
        for page in pages(source, ids_in(source)):
            there = set(
                ids_in(target, ids=list(page))
            )  # a copy that a script once made, and may have changed since
            if new := {row_id: row for row_id, row in page.items() if row_id not in there}:
                texts = [row["content"] for row in new.values()]
                vectors = embed(texts)
                target.add(ids=list(new), embeddings=vectors, metadatas=list(new.values()), documents=texts)
                _require_findable(target, new, vectors[0])
            arrivals += new if source.name != name and (len(sources) > 1 or not embed_all) else ()
            done += len(page)
            progress(f"embedded {done} of {total} rows")
    for source in sources:
        chroma.delete_collection(source.name)
    if embed_all:
        target.modify(name=name)
    return done, arrivals


def _has_memories(collection: Any) -> bool:
    return any("node_id" in row and "layer" in row for row in read_rows(collection, limit=1).values())


def _require_findable(target: Any, rows: dict[str, Row], first_vector: Vector) -> None:
    stored = read_rows(target, ids=list(rows))
    if any(stored.get(row_id, {}).get("content") != row["content"] for row_id, row in rows.items()):
        raise FaultError("the new collection does not hold the rows that it was given")
    if not target.query(query_embeddings=[first_vector], n_results=1, include=[])["ids"][0]:
        raise FaultError("a search of the new collection finds nothing")
