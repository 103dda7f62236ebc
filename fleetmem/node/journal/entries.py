"""A write, on its way into the journal and out of it."""

import json
import sqlite3
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from fleetmem.host.hermes.conversations import fingerprint
from fleetmem.protocol.spec import HostSpec
from fleetmem.protocol.wire import Wire
from fleetmem.protocol.writes import WriteKind, WriteState, WriteSummary

ANY_LANE = ""
NO_LANE = "\t"  # for edits of what is in no user's rows; no user id can be this
TEXT_KEYS = ("data", "contents", "content", "memories", "metadata")  # of a body: those that hold words
UNDECLARED = "no agent has this namespace"
OF_A_MOVE = (
    "moved away"  # the session of a delete_all that removes a copy, as the view `held_for_moves` has it
)
BY_OPERATOR = "dropped by the operator"


class Memory(Wire):
    """Names a memory by its content, because its id changes when its write is replayed."""

    user_id: str
    agent_id: str
    fingerprint: str


class MadeMemory(Memory):
    memory_id: str


@dataclass(frozen=True)
class Redaction:
    secrets: int
    fingerprints: tuple[str, ...]  # of the user's messages as they came

    def record(self, db: sqlite3.Connection, write_id: str) -> None:
        db.execute(
            "INSERT INTO redactions VALUES (?, ?, ?)"
            " ON CONFLICT (write_id) DO UPDATE SET secrets = secrets + excluded.secrets",
            (write_id, self.secrets, json.dumps(self.fingerprints)),
        )


def fingerprints_of(body: dict[str, Any]) -> tuple[str, ...]:
    """By which a turn in Hermes's sessions is known to have arrived."""
    data = body.get("data")
    said = [m.get("content") for m in data if m.get("role") == "user"] if isinstance(data, list) else []
    return tuple(fingerprint(text) for text in said if isinstance(text, str))


@dataclass(frozen=True, kw_only=True)
class NewWrite:
    kind: WriteKind
    body: dict[str, Any] = field(repr=False)
    user_id: str | None = None
    agent_id: str | None = None
    session_id: str | None = None
    memory_id: str | None = None
    said: str = field(default="", repr=False)  # the user's own words, for searches while it waits
    undeclared: bool = False
    owner: tuple[str, str | None] | None = None  # of an edited memory, by the bank: its user and agent
    unowned: bool = False  # the bank could be read, and has no such row
    idempotency_key: str | None = None
    redaction: Redaction | None = None


class Entry(Wire):
    place: int
    id: str
    kind: WriteKind
    lane: str
    user_id: str | None
    agent_id: str | None
    memory_id: str | None
    target: Memory | None
    received_at: float
    state: WriteState
    attempts: int
    attempt_id: str | None
    replay: bool
    reason: str | None
    behind: int | None = None  # an import's turn among its lane's imports, until that has come

    @classmethod
    def from_row(cls, row: sqlite3.Row) -> "Entry":
        return cls.model_validate({**dict(row), "target": json.loads(row["target"] or "null")})

    def summary(self, spec: HostSpec | None = None) -> WriteSummary:
        """Given the spec, it names the write's agent."""
        agent = spec.agent_in(self.user_id, self.agent_id) if spec else None
        return WriteSummary.model_validate({**vars(self), "agent": agent.name if agent else None})


@dataclass(frozen=True)
class Deletions:
    """What the user has deleted since a write was made."""

    fingerprints: frozenset[str] = frozenset()
    # If one of the write's own memories is among them: all that it made the last time.
    made_before: frozenset[str] | None = None


@dataclass(frozen=True)
class Deletion:
    """Of one memory, or else of all that a user has under these agents and sessions. Empty means any."""

    user_id: str | None
    memory_id: str | None = None
    agent_ids: Sequence[str] = ()
    session_ids: Sequence[str] = ()

    def covers(self, user_id: str, agent_id: str, session_id: str) -> bool:
        return (
            user_id == self.user_id
            and (not self.agent_ids or agent_id in self.agent_ids)
            and (not self.session_ids or session_id in self.session_ids)
        )
