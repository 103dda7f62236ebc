"""Finds the catalog's memories that share words with a query, ranked by BM25."""

import json
import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate

from fleetmem.node.catalog.file import COLUMNS, CatalogEntry, CatalogFile, owner_word
from fleetmem.node.journal.entries import Deletion
from fleetmem.node.words import words_and_characters

_LONGEST_QUERY, _MOST_WORDS, _MOST_USERS = 8000, 100, 20
_MOST_RANKED = 500

# Hy-Memory 2.x keeps a user's basic info under no agent.
_MATCHING = """
FROM words CROSS JOIN memories ON number = words.rowid
WHERE words MATCH :match AND user_id IN (SELECT value FROM json_each(:user_ids))
AND (:agent_ids = '[]' OR agent_id IN (SELECT value FROM json_each(:agent_ids))
     OR agent_id = '' AND layer = 'l0_basic_info')
AND (:session_ids = '[]' OR session_id IN (SELECT value FROM json_each(:session_ids)))
AND coalesce(valid_until >= :now, TRUE)
AND memory_id NOT IN (SELECT value FROM json_each(:deleted))
AND (NOT :any_deleted_scope OR NOT in_deleted_scope(user_id, agent_id, session_id))
"""


@dataclass(frozen=True)
class Scope:
    """Empty means any."""

    user_ids: Sequence[str]
    agent_ids: Sequence[str] = ()
    session_ids: Sequence[str] = ()


def search(
    catalog: CatalogFile, query: str, scope: Scope, deletions: Sequence[Deletion], limit: int, now: float
) -> list[tuple[CatalogEntry, float]]:
    """Best first, each with its share of the best one's score."""
    wanted = list(dict.fromkeys(words_and_characters(query[:_LONGEST_QUERY])))[:_MOST_WORDS]
    owners = _any_of("owner", [owner_word(user_id) for user_id in scope.user_ids[:_MOST_USERS]])
    wholesale = [deletion for deletion in deletions if deletion.memory_id is None]
    lists = asdict(scope) | {"deleted": [deletion.memory_id for deletion in deletions if deletion.memory_id]}
    values: dict[str, object] = {name: json.dumps(value) for name, value in lists.items()}
    values |= {"any_deleted_scope": bool(wholesale), "now": now, "limit": max(limit, 0)}
    with catalog.opened() as db:
        db.create_function("in_deleted_scope", 3, lambda *ids: any(each.covers(*ids) for each in wholesale))
        counts = {word: _count(db, values, f"{owners} AND {_any_of('text', [word])}") for word in wanted}
        if not (rare := rarest(counts)):
            return []
        match = f"{owners} AND {_any_of('text', rare)} AND {_any_of('text', wanted)}"
        rows = db.execute(
            f"SELECT {COLUMNS}, bm25(words, 1, 0) AS score {_MATCHING} ORDER BY score, memory_at DESC LIMIT :limit",
            values | {"match": match},
        ).fetchall()
    return [(CatalogEntry._make(row[:-1]), row[-1] / rows[0][-1]) for row in rows]


def rarest(counts: Mapping[str, int]) -> list[str]:
    """The words of which a memory needs one to be ranked. Ranking all that hold "user" would be slow."""
    found = sorted((word for word in counts if counts[word]), key=counts.__getitem__)
    totals = accumulate(counts[word] for word in found)
    return [word for word, total in zip(found, totals, strict=True) if total <= _MOST_RANKED] or found


def _count(db: sqlite3.Connection, values: Mapping[str, object], match: str) -> int:
    query = f"SELECT count(*) FROM (SELECT 1 {_MATCHING} LIMIT {_MOST_RANKED + 1})"
    return int(db.execute(query, {**values, "match": match}).fetchone()[0])


def _any_of(column: str, words: Sequence[str]) -> str:
    """A word holds no quote, so between quotes it is never read as FTS5's syntax."""
    return f"{column}: (" + " OR ".join(f'"{word}"' for word in words) + ")"
