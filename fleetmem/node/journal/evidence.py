"""What the journal knows of the models' latest work, and a second try for the writes of a broken model."""

from itertools import takewhile

from fleetmem.node.journal.database import Database
from fleetmem.protocol.events import Work
from fleetmem.protocol.report import Extractions
from fleetmem.protocol.spec import CANARY_USER

_EVENTS_READ = 400
_JUDGED = 20  # writes that made facts


def latest_extractions(database: Database, models_key: str, tried_at: float) -> Extractions:
    rows = database.rows(
        "SELECT at, json_extract(body, '$.work') AS work, json_extract(body, '$.baseless') AS baseless"
        " FROM events WHERE seq > (SELECT max(seq) FROM events) - ?"
        " AND json_extract(body, '$.models_key') = ? AND work != ? ORDER BY seq DESC",
        _EVENTS_READ,
        models_key,
        Work.UNEXTRACTED,
    )
    with_facts = [row for row in rows if row["work"] != Work.NOTHING][:_JUDGED]
    empty = takewhile(lambda row: row["work"] == Work.NOTHING and row["at"] > tried_at, rows)
    return Extractions(
        with_facts=len(with_facts),
        baseless=sum(bool(row["baseless"]) for row in with_facts),
        last_fact_at=next((row["at"] for row in with_facts if not row["baseless"]), None),
        empty_since_trial=len(list(empty)),
    )


def last_replacement(database: Database) -> str | None:
    """The latest window that put another bank in this one's place."""
    window_id: str | None = database.value(
        "SELECT id FROM windows WHERE json_extract(record, '$.kind') IN ('repair', 'restore')"
        " AND json_extract(record, '$.outcome') = 'done' AND json_extract(record, '$.ended') NOT NULL"
        " ORDER BY rowid DESC LIMIT 1"
    )
    return window_id


def requeue_empty(database: Database, since: float) -> int:
    """Conversations that stored nothing go to the back of the queue, in order. They keep their own time."""
    with database.transaction() as db:
        (last,) = db.execute("SELECT coalesce(max(place), 0) FROM writes").fetchone()
        found = db.execute(
            "SELECT id FROM writes JOIN texts ON write_id = id WHERE state = 'nothing_to_store'"
            " AND kind = 'add' AND user_id != ? AND ended_at >= ? ORDER BY place",
            (CANARY_USER, since),
        ).fetchall()
        db.executemany(
            "UPDATE writes SET place = ?, state = 'queued', attempts = 0, ended_at = NULL WHERE id = ?",
            [(place, row["id"]) for place, row in enumerate(found, last + 1)],
        )
    return len(found)
