"""Small banks and snapshots for unit tests: only the tables of Chroma's file that say whether it has rows."""

import sqlite3
from contextlib import closing

from fleetmem.host.layout import BankFiles
from fleetmem.protocol.windows import Snapshot
from fleetmem.snapshots.folder import MANIFEST, checksums
from tests.support.reports import NOW, host_spec

_TABLES = """
PRAGMA synchronous = OFF;
CREATE TABLE collections AS SELECT 'c' AS id, 'agent_memories_256' AS name, 256 AS dimension;
CREATE TABLE segments AS SELECT 's' AS id, 'c' AS collection, 'METADATA' AS scope;
CREATE TABLE embeddings (id, segment_id);
CREATE TABLE embedding_metadata (id, key, string_value);
"""


def write_chroma(bank: BankFiles, *users):
    """With one row for each user."""
    bank.chroma.parent.mkdir(parents=True, exist_ok=True)
    bank.chroma.unlink(missing_ok=True)
    with closing(sqlite3.connect(bank.chroma)) as db, db:
        db.executescript(_TABLES)
        for number, user in enumerate(users):
            db.execute("INSERT INTO embeddings VALUES (?, 's')", (number,))
            db.execute("INSERT INTO embedding_metadata VALUES (?, 'user_id', ?)", (number, user))


def snapshot_on(snapshots, name, users=(), days_ago=0, journal="j"):
    """Its manifest is as 0.2.0 wrote them, and does not say whether it holds memories."""
    bank, spec = BankFiles(snapshots / name), host_spec()
    write_chroma(bank, *users)
    snapshot = Snapshot(
        id=name,
        host=spec.name,
        taken_at=NOW - days_ago * 86400,
        journal_id=journal,
        journal_position=0,
        version=spec.sidecar.version,
        collection=spec.sidecar.collection,
        embedder=spec.sidecar.embedder,
        size=bank.chroma.stat().st_size,
        checksums=checksums(bank.stores),
    )
    (bank.folder / MANIFEST).write_text(snapshot.model_dump_json(exclude={"filled"}))
