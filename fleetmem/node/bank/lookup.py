"""Single questions to Chroma's own SQLite file, beside a running sidecar."""

import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

from fleetmem.errors import FleetmemError

_ROWS = """
FROM embedding_metadata m CROSS JOIN embeddings e ON e.id = m.id
CROSS JOIN segments s ON s.id = e.segment_id CROSS JOIN collections c ON c.id = s.collection AND c.name = ?1
"""
_OWNER = f"""
SELECT (SELECT string_value FROM embedding_metadata WHERE id = m.id AND key = 'user_id'),
       (SELECT nullif(string_value, '') FROM embedding_metadata WHERE id = m.id AND key = 'agent_id')
{_ROWS} WHERE m.key = 'node_id' AND m.string_value = ?2
"""
_IDENTITY = f"""
SELECT id, EXISTS (SELECT 1 {_ROWS} WHERE m.key = 'fleetmem_imported' AND m.string_value NOT NULL)
FROM collections WHERE name = ?1
"""


def owner_of(chroma: Path, collection: str, memory_id: str) -> tuple[str, str | None] | None:
    """The user and the agent of a memory, or None if no row has that id."""
    row = _first(chroma, 1, _OWNER, collection, memory_id)
    return (row[0], row[1]) if row else None


def collection_id(chroma: Path, collection: str) -> tuple[str, bool] | None:
    """Chroma's id for it, which a move or a restore keeps and a new bank lacks; and whether it holds imports."""
    row = _first(chroma, 15, _IDENTITY, collection) if chroma.exists() else None
    return (row[0], bool(row[1])) if row else None


def _first(chroma: Path, timeout: float, query: str, *parameters: str) -> Any:
    try:
        uri = f"{chroma.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True, timeout=timeout)) as db:
            return db.execute(query, parameters).fetchone()
    except sqlite3.Error as error:
        raise FleetmemError(f"cannot read {chroma}: {error}") from error
