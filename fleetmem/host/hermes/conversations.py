"""What an agent was told, from its state.db. The words themselves never leave the host."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fleetmem.host.call import HostError
from fleetmem.host.hermes.provider.gate import Gate, ProviderError
from fleetmem.host.layout import expand
from fleetmem.host.sqlite_files import open_database

_STRUCTURED = "\x00json:"
_SUMMARIES = ("[CONTEXT COMPACTION", "[CONTEXT SUMMARY")
# Hermes stores what it tells the model in mid-turn as the user's words.
_NUDGES = (
    "[System: Your previous",
    "[System: The previous",
    "[System: Continue now",
    "You've reached the maximum number of tool-calling",
)
_INTERRUPTED = "Operation interrupted"  # in place of an answer; no provider is sent such a turn
_SKILL = "[IMPORTANT: The user has invoked the "
# These are not the user's words, and no provider should store them.
_MESSAGES = """
SELECT m.*, s.source, s.parent_session_id FROM messages m JOIN sessions s ON s.id = m.session_id
WHERE m.timestamp >= ? AND m.role IN ('user', 'assistant') AND s.source NOT IN ('cron', 'subagent', 'curator')
ORDER BY m.id
"""


def fingerprint(text: str) -> str:
    return hashlib.sha256(text.strip().encode(errors="replace")).hexdigest()[:16]


def talk(home: str, since: float) -> dict[str, Any]:
    database = expand(home) / "state.db"
    try:
        last = _query(database, "SELECT coalesce(max(id), 0) AS id FROM messages")
        turns = [{k: v for k, v in turn.items() if k != "messages"} for turn in _turns(database, since)]
    except (sqlite3.Error, OSError) as error:
        return {"error": f"{database}: {error}"}
    return {"last_message": last[0]["id"] if last else 0, "turns": turns}


def last_saved(store: str) -> dict[str, Any]:
    """When Runtime Memory last stored something other than a copy of Hermes's own memory files."""
    try:
        rows = _query(expand(store), "SELECT max(created_at) AS at FROM memories WHERE source != 'imported'")
        at = datetime.fromisoformat(rows[0]["at"]) if rows and rows[0]["at"] else None
    except (sqlite3.Error, OSError, ValueError, TypeError) as error:
        return {"error": f"{store}: {error}"}
    return {"at": at and at.replace(tzinfo=at.tzinfo or UTC).timestamp()}


def resend(
    home: str, keys: list[str], port: int, user_id: str, agent_id: str, token_file: str | None = None
) -> int:
    """Send these turns to the gate, oldest first and under their own time. Returns how many it took."""
    sent, wanted, gate = 0, set(keys), Gate(f"http://127.0.0.1:{port}", token_file)
    try:
        for turn in (turn for turn in _turns(expand(home) / "state.db", 0.0) if turn["key"] in wanted):
            body = {
                "user_id": user_id,
                "agent_id": agent_id,
                "session_id": turn["session"],
                "messages": turn["messages"],
                "memory_at": datetime.fromtimestamp(turn["ended_at"], UTC).isoformat(),
            }
            gate.post("add", body, 60, turn["key"])
            sent += 1
    except (sqlite3.Error, ProviderError, OSError) as error:
        raise HostError(f"stopped after {sent} turns: {error}. It is safe to run this again.") from error
    return sent


def _turns(database: Path, since: float) -> Iterator[dict[str, Any]]:
    """Each question that got its answer, once: those are what Hermes hands to a provider."""
    asked: dict[str, dict[str, Any]] = {}
    seen: set[tuple[str, str]] = set()
    compacted: set[str] = set()
    for row in _query(database, _MESSAGES, since):
        session, text = row["session_id"], _text(row["content"])
        if row.get("compacted"):
            compacted.add(session)
        elif not row.get("active", 1):
            continue  # the user took it back
        if row["role"] == "user":
            if not text.startswith(_NUDGES):
                asked[session] = row
        elif '"fleetmem_forget"' in (row.get("tool_calls") or ""):
            asked.pop(session, None)  # the provider stores no such turn
        elif text and not row.get("tool_calls") and (question := asked.pop(session, None)):
            said = _without_skill(_text(question["content"]))
            # Compression and branching store the latest turns a second time.
            is_copy = (said, text) in seen and (session in compacted or row["parent_session_id"])
            seen.add((said, text))
            if said and not is_copy and not said.startswith(_SUMMARIES) and not text.startswith(_INTERRUPTED):
                yield {
                    "key": f"hermes-turn:{fingerprint(session)}:{question['id']}",
                    "message": question["id"],
                    "session": session,
                    "source": row["source"],
                    "asked_at": question["timestamp"],
                    "ended_at": row["timestamp"],
                    "fingerprint": fingerprint(said),
                    "messages": [{"role": "user", "content": said}, {"role": "assistant", "content": text}],
                }


def _without_skill(said: str) -> str:
    """A `/skill` is stored with the skill's whole text. A provider gets only what was typed after it."""
    if not said.startswith(_SKILL):
        return said
    if " skill bundle," in said:
        typed = said.partition("\nUser instruction: ")[2]
        return typed.partition("\n\n[Loaded as part of the ")[0].strip()
    _, found, typed = said.rpartition("alongside the skill invocation: ")
    return typed.partition("\n\n[Runtime note:")[0].strip() if found else ""


def _text(content: str | None) -> str:
    if not content or not content.startswith(_STRUCTURED):
        return content or ""
    parts = json.loads(content.removeprefix(_STRUCTURED))
    return "\n".join(part["text"] for part in parts if isinstance(part, dict) and part.get("text"))


def _query(database: Path, query: str, *parameters: object) -> list[dict[str, Any]]:
    if not database.exists():
        return []
    # With no writer about, a reader would leave -wal and -shm files that the profile's owner cannot use.
    foreign = database.stat().st_uid != os.getuid() and not Path(f"{database}-wal").exists()
    with closing(open_database(database, timeout=20, immutable=foreign)) as connection:
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda raw: raw.decode(errors="replace")
        return [dict(row) for row in connection.execute(query, parameters)]
