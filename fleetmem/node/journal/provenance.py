"""What the journal knows of where a memory came from, and of what became of a write."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

from fleetmem.node.journal.database import Database
from fleetmem.protocol.memories import Attempt, Source
from fleetmem.protocol.spec import AgentSpec

_ATTEMPTS_KEPT = 50  # of one write, which an outage may put back for days
MOVED_KEY = "moved:"  # begins the key of what a move brought, whose real source is another host's journal
_SOURCES = f"""
SELECT id, session_id, received_at, body FROM made JOIN writes ON id = made.write_id
LEFT JOIN texts ON texts.write_id = id WHERE made.memory_id = ?
AND NOT EXISTS (SELECT 1 FROM imports WHERE imports.write_id = id AND key GLOB '{MOVED_KEY}*') ORDER BY place
"""
_EDITS = """
SELECT id, kind, agent_id, ended_at, coalesce(made.memory_id, writes.memory_id) AS memory_id
FROM (SELECT id, kind, agent_id, ended_at, memory_id FROM writes
      WHERE kind IN ('update', 'delete', 'delete_all') AND user_id = ?1 AND ended_at >= ?2 AND received_at >= ?3
      AND state = 'stored') AS writes
LEFT JOIN (SELECT memory_id, write_id FROM made) AS made ON write_id = id AND kind = 'update'
"""
_REDACTIONS = """
SELECT id, agent_id, received_at, secrets FROM redactions CROSS JOIN writes ON id = write_id
WHERE user_id = ? AND received_at >= ?
"""
_LAST_WRITE = """
SELECT received_at FROM writes WHERE user_id = ? AND agent_id = ? AND kind IN ('add', 'add_extracted')
ORDER BY place DESC LIMIT 1
"""
_LONGEST_WAIT = 7 * 86400  # an edit that ended this long after it came was repeated by a restore


class Provenance:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add_attempt(self, write_id: str, attempt: Attempt) -> None:
        with self._db.transaction() as db:
            db.execute(
                "INSERT INTO attempts SELECT id, :at, :seconds, :outcome, :reason, :input_tokens, :output_tokens,"
                " :cost FROM writes WHERE id = :id",
                attempt.model_dump() | {"id": write_id},
            )
            db.execute(
                "DELETE FROM attempts WHERE rowid IN"
                " (SELECT rowid FROM attempts WHERE write_id = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)",
                (write_id, _ATTEMPTS_KEPT),
            )

    def attempts(self, write_id: str) -> list[Attempt]:
        rows = self._db.rows("SELECT * FROM attempts WHERE write_id = ? ORDER BY rowid", write_id)
        return [Attempt.model_validate(dict(row)) for row in rows]

    def sources(self, memory_id: str, content: str) -> list[Source]:
        """Of a batch of imports, only the memory itself counts as said."""
        return [
            Source(
                write=row["id"],
                session=row["session_id"],
                at=row["received_at"],
                said=row["body"]
                and (content if "memories" in json.loads(row["body"]) else said_in(row["body"])),
            )
            for row in self._db.rows(_SOURCES, memory_id)
        ]

    def told(self, write_id: str) -> Source:
        query = (
            "SELECT session_id, received_at, body FROM writes LEFT JOIN texts ON write_id = id WHERE id = ?"
        )
        [row] = self._db.rows(query, write_id)
        said = row["body"] and said_in(row["body"])
        return Source(write=write_id, session=row["session_id"], at=row["received_at"], said=said)

    def made_by(self, write_id: str) -> list[str]:
        return [row[0] for row in self._db.rows("SELECT memory_id FROM made WHERE write_id = ?", write_id)]

    def edits_since(self, user_id: str, since: float) -> list[sqlite3.Row]:
        return self._db.rows(_EDITS, user_id, since, since - _LONGEST_WAIT)

    def redactions_since(self, user_id: str, since: float) -> list[sqlite3.Row]:
        return self._db.rows(_REDACTIONS, user_id, since)

    def secrets_taken_from(self, write_id: str) -> int:
        return int(self._db.value("SELECT secrets FROM redactions WHERE write_id = ?", write_id) or 0)

    def last_writes(self, agents: Iterable[AgentSpec]) -> dict[str, float | None]:
        return {agent.name: self._db.value(_LAST_WRITE, *agent.ids) for agent in agents}


def said_in(body: str) -> str:
    """A write's words, as a person would read them."""
    given = json.loads(body)
    return _text(
        next((given[key] for key in ("data", "contents", "content", "memories") if key in given), "")
    )


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    if isinstance(value, dict):
        words = _text(value.get("content") or value.get("text") or "")
        return f"[{value['role']}]: {words}" if words and "role" in value else words
    return str(value)
