"""What a bank's files show, read without opening its stores. That is safe beside a running sidecar."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from fleetmem.host.layout import BankFiles

_COLLECTIONS = """
SELECT c.name, c.dimension, s.id, (SELECT count(*) FROM embeddings e WHERE e.segment_id = s.id)
FROM collections c JOIN segments s ON s.collection = c.id AND s.scope = 'METADATA' ORDER BY c.name
"""

# The digest reads the facts of two layers, and marks in `custom` those that it has used or reviewed.
_NAMESPACES = """
SELECT coalesce(u.string_value, ''), coalesce(a.string_value, ''),
       sum(l.string_value != 'l1_raw'),
       sum(l.string_value IN ('l2_fact', 'l4_identity') AND NOT (
           json_valid(coalesce(c.string_value, '')) AND (
               coalesce(json_extract(c.string_value, '$.s2_evidence_count'), 0) > 0
               OR coalesce(json_extract(c.string_value, '$.s2_reviewed_count'), 0) > 0))),
       sum(l.string_value = 'l1_raw')
FROM embeddings e
JOIN embedding_metadata s ON s.id = e.id AND s.key = 'status' AND s.string_value = 'active'
JOIN embedding_metadata l ON l.id = e.id AND l.key = 'layer'
LEFT JOIN embedding_metadata u ON u.id = e.id AND u.key = 'user_id'
LEFT JOIN embedding_metadata a ON a.id = e.id AND a.key = 'agent_id'
LEFT JOIN embedding_metadata c ON c.id = e.id AND c.key = 'custom'
WHERE e.segment_id = ? GROUP BY 1, 2
"""
_NAMESPACE_KEYS = ("user_id", "agent_id", "memories", "undigested", "raw")

# The + and the CROSS JOIN keep SQLite walking the rows, so that it stops at the first.
_HAS_ROWS = """
SELECT EXISTS (
    SELECT 1 FROM embeddings e CROSS JOIN embedding_metadata u ON u.id = e.id AND u.key = 'user_id'
    WHERE e.segment_id = s.id AND +u.string_value != ?)
FROM collections c JOIN segments s ON s.collection = c.id AND s.scope = 'METADATA'
WHERE c.name = coalesce(?, c.name)
"""


def census(data_dir: str) -> dict[str, Any]:
    """The collections and their namespaces; or, under `error`, why they could not be read."""
    file = BankFiles(data_dir).chroma
    if not file.exists():
        return {"collections": []}
    try:
        # Every cursor is read to its end at once: an open one blocks the sidecar's writes.
        with closing(sqlite3.connect(f"{file.absolute().as_uri()}?mode=ro", uri=True, timeout=10)) as db:
            return {
                "collections": [
                    {"name": name, "dims": dims, "rows": rows, "namespaces": _namespaces(db, segment)}
                    for name, dims, segment, rows in db.execute(_COLLECTIONS).fetchall()
                ]
            }
    except sqlite3.Error as error:
        # After a kill in mid-transaction, only a writer may roll the file back.
        unfinished = error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK
        return {"collections": [], "error": f"cannot read {file}: {error}", "awaits_writer": unfinished}


def has_rows(file: Path, collection: str | None, ignored_user: str, *, sealed: bool = False) -> bool | None:
    """In this collection, or in any; None if there is no such collection. It is quick on a bank of any size.

    Beside a `sealed` file, SQLite makes no files of its own. Raises sqlite3.Error.
    """
    if not file.exists() or not file.stat().st_size:
        return None
    uri = f"{file.absolute().as_uri()}?mode=ro&immutable={sealed:d}"
    with closing(sqlite3.connect(uri, uri=True, timeout=1)) as db:
        found = db.execute(_HAS_ROWS, (ignored_user, collection)).fetchall()
    return any(exists for (exists,) in found) if found else None


def _namespaces(db: sqlite3.Connection, segment: str) -> list[dict[str, Any]]:
    rows = db.execute(_NAMESPACES, (segment,)).fetchall()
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
