"""The node's queries of Chroma's own SQLite file, or of the rows file, which are safe beside a running sidecar.

Those that must also run on a host with no node are in `host/bank/census.py`.
"""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from fleetmem.errors import FleetmemError
from fleetmem.host.layout import BankFiles
from fleetmem.host.sqlite_files import open_database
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
_PAGE_OF_ROWS = """
SELECT position, fields FROM rows NOT INDEXED WHERE position > ? AND collection = ? AND user_id = ?
  AND agent_id IN (?, '') AND status IN ('active', 'superseded') ORDER BY position LIMIT ?
"""
_OWNER_IN_ROWS = (
    "SELECT user_id, nullif(agent_id, '') FROM rows INDEXED BY by_node WHERE collection = ? AND node_id = ?"
)
_IDENTITY_OF_ROWS = """
SELECT id, EXISTS (SELECT 1 FROM rows WHERE collection = name AND json_extract(fields, '$.fleetmem_imported') NOT NULL)
FROM collections WHERE name = ?
"""


def read_page(
    files: BankFiles, sidecar: SidecarSpec, agent: AgentSpec, after: int
) -> tuple[list[BankRow], int | None]:
    """A page of an agent's memories after a position, and the position to go on from."""
    if not files.record.exists():
        return [], None
    scope = (sidecar.chroma_collection, agent.user_id, agent.agent_id)
    with _reading(files.record, 30) as db:
        if files.record == files.rows:
            found = {
                at: json.loads(row)
                for at, row in db.execute(_PAGE_OF_ROWS, (after, *scope, _PAGE)).fetchall()
            }
        else:
            found = _page_of_chroma(db, after, *scope)
    # Outside lite mode, raw text is only what a write left behind.
    rows = [
        _row(values)
        for values in found.values()
        if values and (values["layer"] != RAW or sidecar.mode is Mode.LITE)
    ]
    return rows, max(found) if len(found) == _PAGE else None


def _page_of_chroma(
    db: sqlite3.Connection, after: int, collection: str, *ids: str
) -> dict[int, dict[str, Any]]:
    found: dict[int, dict[str, Any]] = {}
    for (segment,) in db.execute(_SEGMENT, (collection,)).fetchall():
        positions = [at for (at,) in db.execute(_IDS, (after, segment, *ids, _PAGE)).fetchall()]
        found |= {at: {} for at in positions}
        for at, key, value in db.execute(_VALUES, (json.dumps(positions),)).fetchall():
            found[at][key] = value
    return found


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


def owner_of(files: BankFiles, collection: str, memory_id: str) -> tuple[str, str | None] | None:
    """The user and the agent of a memory, or None if no row has that id."""
    with _reading(files.record, 1) as db:
        row = db.execute(
            _OWNER_IN_ROWS if files.record == files.rows else _OWNER, (collection, memory_id)
        ).fetchone()
    return (row[0], row[1]) if row else None


def collection_id(files: BankFiles, collection: str) -> tuple[str, bool] | None:
    """The store's id for it, which a move or a restore keeps and a new bank lacks; and whether it holds imports."""
    if not files.record.exists():
        return None
    with _reading(files.record, 15) as db:
        row = db.execute(
            _IDENTITY_OF_ROWS if files.record == files.rows else _IDENTITY, (collection,)
        ).fetchone()
    return (row[0], bool(row[1])) if row else None


@contextmanager
def _reading(file: Path, timeout: float) -> Iterator[sqlite3.Connection]:
    """Read each cursor at once: an open one blocks the sidecar's writes."""
    try:
        with closing(open_database(file, timeout=timeout)) as db:
            yield db
    except sqlite3.Error as error:
        raise FleetmemError(f"cannot read {file}: {error}") from error
