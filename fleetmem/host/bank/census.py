"""What a bank's files show, read without opening its stores. That is safe beside a running sidecar."""

import json
import os
import pickle
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from fleetmem.host.bank import stock_stores
from fleetmem.host.layout import BankFiles
from fleetmem.host.sqlite_files import open_database

# The digest reads the facts of two layers, and marks in `custom` those that it has used or reviewed.
_NAMESPACES = """
SELECT coalesce(user_id, ''), coalesce(agent_id, ''),
       sum(layer != 'l1_raw'),
       sum(layer IN ('l2_fact', 'l4_identity') AND NOT (
           json_valid(coalesce(custom, '')) AND (
               coalesce(json_extract(custom, '$.s2_evidence_count'), 0) > 0
               OR coalesce(json_extract(custom, '$.s2_reviewed_count'), 0) > 0))),
       sum(layer = 'l1_raw')
FROM ({}) GROUP BY 1, 2
"""
_NAMESPACE_KEYS = ("user_id", "agent_id", "memories", "undigested", "raw")


class _Queries(NamedTuple):
    collections: str
    active_rows: str
    has_rows: str


_OF_CHROMA = _Queries(
    """
    SELECT c.name, c.dimension, s.id, (SELECT count(*) FROM embeddings e WHERE e.segment_id = s.id)
    FROM collections c JOIN segments s ON s.collection = c.id AND s.scope = 'METADATA' ORDER BY c.name
    """,
    """
    SELECT u.string_value user_id, a.string_value agent_id, l.string_value layer, c.string_value custom
    FROM embeddings e
    JOIN embedding_metadata s ON s.id = e.id AND s.key = 'status' AND s.string_value = 'active'
    JOIN embedding_metadata l ON l.id = e.id AND l.key = 'layer'
    LEFT JOIN embedding_metadata u ON u.id = e.id AND u.key = 'user_id'
    LEFT JOIN embedding_metadata a ON a.id = e.id AND a.key = 'agent_id'
    LEFT JOIN embedding_metadata c ON c.id = e.id AND c.key = 'custom'
    WHERE e.segment_id = ?
    """,
    # The + and the CROSS JOIN keep SQLite walking the rows, so that it stops at the first.
    """
    SELECT EXISTS (
        SELECT 1 FROM embeddings e CROSS JOIN embedding_metadata u ON u.id = e.id AND u.key = 'user_id'
        WHERE e.segment_id = s.id AND +u.string_value != ?)
    FROM collections c JOIN segments s ON s.collection = c.id AND s.scope = 'METADATA'
    WHERE c.name = coalesce(?, c.name)
    """,
)
_OF_ROWS_FILE = _Queries(
    "SELECT name, dims, name, (SELECT count(*) FROM rows WHERE collection = name) FROM collections ORDER BY name",
    """
    SELECT user_id, agent_id, layer, json_extract(fields, '$.custom') custom FROM rows
    WHERE collection = ? AND status = 'active' AND layer NOT NULL
    """,
    """
    SELECT EXISTS (SELECT 1 FROM rows WHERE collection = name AND user_id != ?)
    FROM collections WHERE name = coalesce(?, name)
    """,
)
_LIKE_A_ROWS_FILE = """
CREATE TABLE collections (name, dims);
CREATE TABLE rows (collection, user_id, agent_id, status, layer, fields);
"""


def census(data_dir: str) -> dict[str, Any]:
    """The store, its collections and their namespaces; or, under `error`, why they could not be read."""
    files = BankFiles(data_dir)
    try:
        if (store := store_in(files)) is None:
            return {"collections": []}
        # Every cursor is read to its end at once: an open one blocks the sidecar's writes.
        with _reading(files, timeout=10) as (db, queries):
            collections = [
                {"name": name, "dims": dims, "rows": rows, "namespaces": _namespaces(db, queries, key)}
                for name, dims, key, rows in db.execute(queries.collections).fetchall()
            ]
        return {"store": store, "collections": collections}
    except (sqlite3.Error, OSError) as error:
        # After a kill in mid-transaction, only a writer may roll the file back.
        unfinished = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_READONLY_ROLLBACK
        where = next(filter(os.path.exists, (files.rows, files.chroma)), files.vectors)
        return {"collections": [], "error": f"cannot read {where}: {error}", "awaits_writer": unfinished}


def store_in(files: BankFiles) -> str | None:
    """The place of the store that these files belong to, as a spec names it. Raises sqlite3.Error."""
    if not files.rows.exists():
        return stock_stores.kind_of(files)
    with _reading(files, timeout=10) as (db, _):
        return str(db.execute("SELECT store FROM bank").fetchall()[0][0])


def has_rows(
    files: BankFiles, collection: str | None, ignored_user: str, *, sealed: bool = False
) -> bool | None:
    """In this collection, or in any; None if there is no such collection. It is quick on a bank of any size.

    Beside `sealed` files, SQLite makes none of its own. Raises sqlite3.Error.
    """
    if not (stock_kind(files) or (files.record.exists() and files.record.stat().st_size)):
        return None
    with _reading(files, timeout=1, sealed=sealed) as (db, queries):
        found = db.execute(queries.has_rows, (ignored_user, collection)).fetchall()
    return any(exists for (exists,) in found) if found else None


def stock_kind(files: BankFiles) -> str | None:
    """Of a Qdrant or FAISS bank that no runner has opened yet."""
    kind = None if files.rows.exists() else stock_stores.kind_of(files)
    return None if kind == "chroma" else kind


@contextmanager
def _reading(
    files: BankFiles, timeout: float, sealed: bool = False
) -> Iterator[tuple[sqlite3.Connection, _Queries]]:
    if kind := stock_kind(files):
        with closing(sqlite3.connect(":memory:")) as db:
            _load(db, files, kind)
            yield db, _OF_ROWS_FILE
    else:
        with closing(open_database(files.record, timeout=timeout, immutable=sealed)) as db:
            yield db, _OF_ROWS_FILE if files.record == files.rows else _OF_CHROMA


def _load(db: sqlite3.Connection, files: BankFiles, kind: str) -> None:
    db.executescript(_LIKE_A_ROWS_FILE)
    try:
        for name, dims, payloads in stock_stores.collections(files.vectors, kind):
            db.execute("INSERT INTO collections VALUES (?, ?)", (name, dims))
            for row in payloads:
                named = map(row.get, ("user_id", "agent_id", "status", "layer"))
                fields = json.dumps({"custom": row.get("custom")}, default=str)
                db.execute("INSERT INTO rows VALUES (?, ?, ?, ?, ?, ?)", (name, *named, fields))
    except (OSError, ValueError, KeyError, TypeError, EOFError, pickle.UnpicklingError) as error:
        raise sqlite3.DatabaseError(
            f"{kind}'s files are damaged or half written ({type(error).__name__})"
        ) from error


def _namespaces(db: sqlite3.Connection, queries: _Queries, collection: str) -> list[dict[str, Any]]:
    rows = db.execute(_NAMESPACES.format(queries.active_rows), (collection,)).fetchall()
    return [dict(zip(_NAMESPACE_KEYS, row, strict=True)) for row in rows]


LABEL_FORMAT = 1


def facts(data_dir: str) -> dict[str, object]:
    counted, file = census(data_dir), BankFiles(data_dir).label
    if not file.exists():
        return counted
    try:
        label = json.loads(file.read_text())
        if label["format"] == LABEL_FORMAT:
            return counted | {key: label[key] for key in ("version", "embedder_model", "has_graph")}
        return counted | {"error": f"{file} is from a newer fleetmem"}
    except (ValueError, KeyError, TypeError):
        return counted | {"error": f"{file} is damaged"}
