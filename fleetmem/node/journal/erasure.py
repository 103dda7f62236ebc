"""Takes a text out of the journal. It is the one exception to "append only"."""

import json
import sqlite3
import zlib
from contextlib import suppress

from fleetmem.host.erase.needle import Needle
from fleetmem.node.journal.database import Database
from fleetmem.node.journal.entries import TEXT_KEYS
from fleetmem.node.journal.recovery import SHIPPED_TO

_UNFINISHED = "erasure unfinished"


def erase(database: Database, needle: Needle) -> None:
    """No write may be in delivery. Effects that hold the text go whole, so a restore across them asks the model."""
    with database.transaction() as db:
        texts = [row for row in db.execute("SELECT * FROM texts") if needle.is_in(row["said"] + row["body"])]
        for row in texts:
            body = json.loads(row["body"])
            body |= {key: needle.erased(body[key]) for key in TEXT_KEYS if key in body}
            values = (needle.erased(row["said"]), json.dumps(body, ensure_ascii=False), row["write_id"])
            db.execute("UPDATE texts SET said = ?, body = ? WHERE write_id = ?", values)
        effects = [
            (row["origin"],) for row in db.execute("SELECT origin, body FROM effects") if _holds(row, needle)
        ]
        db.executemany("DELETE FROM effects WHERE origin = ?", effects)
        db.execute("DELETE FROM answers")
        # The replica begins a new generation, so that the earlier ones can go.
        db.executemany("INSERT OR REPLACE INTO notes VALUES (?, ?)", [(_UNFINISHED, "yes"), (SHIPPED_TO, "")])
    database.rows("VACUUM")  # a page that was split or merged keeps stale copies of its rows
    database.flush_erased()


def is_unfinished(database: Database) -> bool:
    return bool(database.note(_UNFINISHED))


def note_finished(database: Database) -> None:
    database.set_note(_UNFINISHED, "")
    database.flush_erased()


def _holds(effects: sqlite3.Row, needle: Needle) -> bool:
    with suppress(zlib.error):  # a delete_all's are empty, and damaged ones cannot be read
        return bool(needle.count(zlib.decompress(effects["body"])))
    return False
