"""The node's queries of Chroma's own SQLite file, which are safe beside a running sidecar.

Those that must also run on a host with no node are in `host/bank/census.py`.
"""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fleetmem.errors import FleetmemError
from fleetmem.protocol.imports import RAW, BankRow
from fleetmem.protocol.spec import AgentSpec, Mode, SidecarSpec

_PAGE = 500
_SEGMENT = """
SELECT s.id FROM collections c JOIN segments s ON s.collection = c.id AND s.scope = 'METADATA' WHERE c.name = ?
"""
# The + and the CROSS JOINs keep SQLite walking by id. By any other index, each page would scan the whole bank.
# Hy-Memory 2.x keeps a user's basic information under no agent.
_IDS = """
SELECT e.id FROM embeddings e
CROSS JOIN embedding_metadata u ON u.id = e.id AND u.key = 'user_id'
CROSS JOIN embedding_metadata a ON a.id = e.id AND a.key = 'agent_id'
CROSS JOIN embedding_metadata s ON s.id = e.id AND s.key = 'status'
WHERE e.id > ? AND +e.segment_id = ? AND +u.string_value = ? AND +a.string_value IN (?, '')
  AND +s.string_value IN ('active', 'superseded')
ORDER BY e.id LIMIT ?
"""
_VALUES = """
SELECT id, key, coalesce(string_value, int_value, float_value) FROM embedding_metadata
WHERE id IN (SELECT value FROM json_each(?))
"""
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


def read_page(
    chroma: Path, sidecar: SidecarSpec, agent: AgentSpec, after: int
) -> tuple[list[BankRow], int | None]:
    """A page of an agent's memories after a position, and the position to go on from."""
    if not chroma.exists():
        return [], None
    found: dict[int, dict[str, Any]] = defaultdict(dict)
    with _reading(chroma, 30) as db:
        segments = db.execute(_SEGMENT, (sidecar.chroma_collection,)).fetchall()
        if not segments:
            return [], None
        scope = (after, segments[0][0], agent.user_id, agent.agent_id, _PAGE)
        ids = [position for (position,) in db.execute(_IDS, scope).fetchall()]
        for position, key, value in db.execute(_VALUES, (json.dumps(ids),)).fetchall():
            found[position][key] = value
    # Outside lite mode, raw text is only what a write left behind.
    rows = [_row(values) for values in found.values() if values["layer"] != RAW or sidecar.mode is Mode.LITE]
    return rows, ids[-1] if len(ids) == _PAGE else None


def _row(values: dict[str, Any]) -> BankRow:
    def parsed(key: str) -> Any:
        return json.loads(values.get(key) or "null")  # Chroma has no null, so Hy-Memory stores ""

    return BankRow(
        id=values["node_id"],
        content=values["content"],
        at=max(
            values.get("memory_at") or values.get("gmt_created") or 0, values.get("fleetmem_stated_at") or 0
        ),
        layer=values["layer"],
        current=values["status"] == "active",
        tags=tuple(map(str, parsed("tags") or ())),
        fields=(parsed("custom") or {}).get("basic_info_kv") or {},
        owner=values.get("owner") or None,
        valid_until=values.get("valid_until") or None,
        supersedes=parsed("supersedes") or (),
        import_keys=parsed("fleetmem_imported") or (),
    )


def owner_of(chroma: Path, collection: str, memory_id: str) -> tuple[str, str | None] | None:
    """The user and the agent of a memory, or None if no row has that id."""
    with _reading(chroma, 1) as db:
        row = db.execute(_OWNER, (collection, memory_id)).fetchone()
    return (row[0], row[1]) if row else None


def collection_id(chroma: Path, collection: str) -> tuple[str, bool] | None:
    """Chroma's id for it, which a move or a restore keeps and a new bank lacks; and whether it holds imports."""
    if not chroma.exists():
        return None
    with _reading(chroma, 15) as db:
        row = db.execute(_IDENTITY, (collection,)).fetchone()
    return (row[0], bool(row[1])) if row else None


@contextmanager
def _reading(chroma: Path, timeout: float) -> Iterator[sqlite3.Connection]:
    """Read each cursor at once: an open one blocks the sidecar's writes."""
    try:
        with closing(
            sqlite3.connect(f"{chroma.absolute().as_uri()}?mode=ro", uri=True, timeout=timeout)
        ) as db:
            yield db
    except sqlite3.Error as error:
        raise FleetmemError(f"cannot read {chroma}: {error}") from error
