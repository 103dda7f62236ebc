"""The models' answers that are kept for the next attempt of a write or a digest."""

import json
import time
from dataclasses import dataclass, field

from fleetmem.node.journal.database import Database


@dataclass(frozen=True)
class Owner:
    name: str
    user_id: str | None
    write_id: str | None = None  # None for a digest


@dataclass(frozen=True)
class ModelRequest:
    stage: str
    key: str  # equal for requests that say the same, in any order
    shape: str  # equal for requests that differ only in their memory ids
    ids: tuple[str, ...] = ()


@dataclass(frozen=True)
class KeptAnswer:
    question: ModelRequest
    reply: bytes = field(repr=False)
    seconds: float  # that the model took


class KeptAnswers:
    def __init__(self, database: Database) -> None:
        self._db = database

    def find(self, owner: Owner, question: ModelRequest) -> KeptAnswer | None:
        for row in self._db.rows(
            "SELECT * FROM answers WHERE owner = ?1 AND (key = ?2 OR shape = ?3) ORDER BY key != ?2 LIMIT 1",
            owner.name,
            question.key,
            question.shape,
        ):
            asked = ModelRequest(row["stage"], row["key"], row["shape"], tuple(json.loads(row["ids"])))
            return KeptAnswer(asked, row["reply"], row["seconds"])
        return None

    def keep(self, owner: Owner, answer: KeptAnswer) -> None:
        """Nothing is kept for a write that has ended meanwhile."""
        question = answer.question
        self._db.rows(
            "INSERT OR REPLACE INTO answers SELECT ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10"
            " WHERE ?2 IS NULL OR (SELECT state FROM writes WHERE id = ?2) IN ('queued', 'delivering')",
            *(owner.name, owner.write_id, owner.user_id),
            *(question.stage, question.key, question.shape, json.dumps(question.ids)),
            *(answer.reply, answer.seconds, time.time()),
        )

    def discard(self, owner: Owner, key: str | None = None) -> None:
        """One answer, or all of them."""
        self._db.rows("DELETE FROM answers WHERE owner = ? AND key = coalesce(?, key)", owner.name, key)
