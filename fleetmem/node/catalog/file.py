"""The catalog's SQLite file. It holds nothing that the bank lacks, so one that cannot be used is made anew.

Every call has its own connection, and belongs in a thread.
"""

import hashlib
import json
import logging
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from fleetmem.errors import FleetmemError
from fleetmem.host.sqlite_files import open_database, without_text
from fleetmem.migrations import format_of
from fleetmem.node.journal.database import is_damage
from fleetmem.node.words import words_and_characters

FORMAT = 2
_TABLES = f"""
BEGIN;
CREATE TABLE memories (
    number INTEGER PRIMARY KEY,  -- its rowid in `words`, which holds only the current ones
    key TEXT NOT NULL UNIQUE,
    memory_id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    agent_id TEXT NOT NULL,
    session_id TEXT NOT NULL,
    layer TEXT NOT NULL,
    content TEXT NOT NULL,
    memory_at INTEGER NOT NULL,
    valid_until INTEGER,
    current INTEGER NOT NULL,
    learned_at INTEGER NOT NULL,
    rewritten INTEGER NOT NULL,
    reason TEXT NOT NULL,
    replaces TEXT NOT NULL,
    replaced_by TEXT NOT NULL,
    evidence TEXT NOT NULL
);
CREATE INDEX memories_by_id ON memories (memory_id);
CREATE INDEX memories_by_age ON memories (user_id, agent_id, memory_at);
CREATE INDEX memories_by_learning ON memories (user_id, agent_id, learned_at);
CREATE INDEX memories_replaced ON memories (number) WHERE NOT current;
CREATE TABLE supports (fact TEXT NOT NULL, number INTEGER NOT NULL, PRIMARY KEY (fact, number)) WITHOUT ROWID;
CREATE TRIGGER supports_come_with_their_schema AFTER INSERT ON memories
BEGIN
    INSERT OR IGNORE INTO supports SELECT value, NEW.number FROM json_each(NEW.evidence);
END;
CREATE VIRTUAL TABLE words USING fts5(text, owner, tokenize = 'porter unicode61 remove_diacritics 2');
CREATE TRIGGER words_go_with_their_memory AFTER DELETE ON memories
BEGIN
    DELETE FROM words WHERE rowid = OLD.number;
    DELETE FROM supports WHERE fact IN (SELECT value FROM json_each(OLD.evidence)) AND number = OLD.number;
END;
CREATE TABLE progress (position INTEGER);
INSERT INTO progress VALUES (NULL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
logger = logging.getLogger(__name__)


class CatalogError(FleetmemError):
    pass


class CatalogEntry(NamedTuple):
    key: str  # the store's own id
    memory_id: str
    user_id: str
    agent_id: str
    session_id: str
    layer: str
    content: str
    memory_at: int  # when it was said; 0 if that is not known
    valid_until: int | None
    current: bool = True  # or else it has been replaced
    learned_at: int = 0  # when the bank took it
    rewritten: bool = False  # the model changed it in place, and its earlier words are gone
    reason: str = ""  # for which it replaced others
    replaces: str = "[]"  # these three are lists of memory ids, as JSON
    replaced_by: str = "[]"
    evidence: str = "[]"


COLUMNS = ", ".join(CatalogEntry._fields)
AMONG = "IN (SELECT value FROM json_each(?))"


def owner_word(user_id: str) -> str:
    """Indexed with each memory, so that a search never walks through another user's."""
    return hashlib.sha256(user_id.encode()).hexdigest()[:12]


class CatalogFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def opened(self, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """One transaction. There is no write-ahead log, in which deleted text would stay."""
        try:
            with closing(open_database(self.path, mode)) as db, db:
                db.executescript("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")
                yield db
        except (sqlite3.Error, OSError) as error:
            raise CatalogError(f"{self.path}: {without_text(error)}") from None

    def ensure(self) -> None:
        """Leaves a sound file of this format, which may be empty."""
        if self.path.exists() and (fault := self._fault()):
            logger.error("%s %s, and is made anew", self.path, fault)
            self.path.unlink()
        with self.opened("rwc") as db:
            if not format_of(db):
                db.executescript(_TABLES)

    def replace(self, keys: Sequence[str], entries: Iterable[CatalogEntry]) -> None:
        """Of the memories under `keys`, only `entries` are in the bank. What is unchanged is not written."""
        with self.opened() as db:
            rows = db.execute(f"SELECT {COLUMNS} FROM memories WHERE key {AMONG}", (json.dumps(keys),))
            old, new = set(map(CatalogEntry._make, rows)), dict.fromkeys(entries).keys()
            db.executemany("DELETE FROM memories WHERE key = ?", [(entry.key,) for entry in old - new])
            for entry in (entry for entry in new if entry not in old):
                insert = f"INSERT INTO memories ({COLUMNS}) VALUES ({', '.join('?' * len(entry))})"
                number, text = db.execute(insert, entry).lastrowid, words_and_characters(entry.content)
                db.execute(
                    "INSERT INTO words (rowid, text, owner) SELECT ?, ?, ? WHERE ?",
                    (number, " ".join(text), owner_word(entry.user_id), entry.current),
                )

    def keys(self) -> list[str]:
        with self.opened() as db:
            return [key for (key,) in db.execute("SELECT key FROM memories")]

    def scrub(self) -> None:
        """The index keeps a removed memory's words until its segments are merged."""
        with self.opened() as db:
            db.execute("INSERT INTO words (words) VALUES ('optimize')")

    def rewrite(self) -> None:
        """Into fresh pages, with no trace of what it once held."""
        self.scrub()
        with self.opened() as db:
            db.execute("VACUUM")

    def count(self) -> int:
        """Of the current memories."""
        query = "SELECT (SELECT count(*) FROM memories) - (SELECT count(*) FROM memories WHERE NOT current)"
        with self.opened() as db:
            return int(db.execute(query).fetchone()[0])

    def position(self) -> int | None:
        """The journal's position up to which it has followed every delete. None until it is first filled."""
        with self.opened() as db:
            found: int | None = db.execute("SELECT position FROM progress").fetchone()[0]
            return found

    def set_position(self, position: int) -> None:
        with self.opened() as db:
            db.execute("UPDATE progress SET position = ?1 WHERE position IS NOT ?1", (position,))

    def _fault(self) -> str | None:
        try:
            with closing(sqlite3.connect(self.path)) as db:
                if (found := format_of(db)) != FORMAT:
                    return f"has format {found}"
                if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                    return "is damaged"
                db.execute("INSERT INTO words (words) VALUES ('integrity-check')")
        except sqlite3.Error as error:
            if not is_damage(error):  # a lock or a full disk is no reason to throw it away
                raise CatalogError(f"{self.path}: {without_text(error)}") from None
            return "is damaged"
        return None
