"""The journal's side of a repair: its writes follow their namespace, in the step that makes the repair final."""

import json
import sqlite3
from collections.abc import Sequence

from fleetmem.errors import FleetmemError
from fleetmem.node.journal.database import Database
from fleetmem.node.journal.effects import add_break
from fleetmem.node.journal.entries import UNDECLARED
from fleetmem.node.journal.queue import WAITING
from fleetmem.protocol.spec import Applied
from fleetmem.protocol.windows import Move, WindowRecord

SPEC_DUE = "spec due"  # the applied spec that a repair has made final, until its file is written


def require_no_erasure(database: Database, moves: Sequence[Move]) -> None:
    """A delete_all names a scope, and after a move that scope holds other memories."""
    for user in {move.source[0] for move in moves}:
        if database.rows(f"SELECT 1 FROM writes WHERE {WAITING} AND lane = ? AND kind = 'delete_all'", user):
            raise FleetmemError(f"a delete_all for {user} is queued. Try again when it has been delivered")


def commit_repair(database: Database, record: WindowRecord, moves: Sequence[Move], applied: Applied) -> None:
    with database.transaction() as db:
        # All are found first, because one move's target may be another's source.
        query = "SELECT id FROM writes WHERE user_id = ? AND agent_id = ? AND kind != 'delete_all'"
        for move, found in [(move, db.execute(query, move.source).fetchall()) for move in moves]:
            _refile(db, json.dumps([row["id"] for row in found]), move)
            db.execute(
                "DELETE FROM effects WHERE user_id = ?", move.source[:1]
            )  # they name the old namespace
        add_break(db)
        # Every agent has news for the next digest.
        db.execute("DELETE FROM notes WHERE key LIKE 'digested %'")
        # The memories stay, though the collection may be a new one.
        db.execute("UPDATE import_banks SET bank = NULL WHERE rowid = (SELECT max(rowid) FROM import_banks)")
        db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (SPEC_DUE, applied.model_dump_json()))
        db.execute("UPDATE windows SET record = ? WHERE id = ?", (record.model_dump_json(), record.id))


def _refile(db: sqlite3.Connection, ids: str, move: Move) -> None:
    among, filed = "IN (SELECT value FROM json_each(?3))", "'$.user_id', ?1, '$.agent_id', ?2"
    for change in (
        f"writes SET lane = ?1, user_id = ?1, agent_id = ?2, target = json_replace(target, {filed}) WHERE id",
        f"texts SET body = json_replace(body, {filed}) WHERE write_id",
        "made SET user_id = ?1, agent_id = ?2 WHERE write_id",
    ):
        db.execute(f"UPDATE {change} {among}", (*move.target, ids))
    db.execute(
        f"UPDATE writes SET state = 'queued', reason = NULL WHERE state = ?1 AND reason = ?2 AND id {among}",
        ("parked", UNDECLARED, ids),
    )
