"""Reads conversations, and how many there are, from the journal. It is opened read-only."""

import contextlib
import json
import sqlite3
import time
from collections.abc import Iterator
from typing import Any

from fleetmem.host.errand import ErrandError
from fleetmem.host.layout import Layout

_DAY = 86400
_CONVERSATIONS = "kind = 'add' AND state != 'dropped' AND user_id != :canary"


def latest(root: str, newest_format: int, canary: str, count: int) -> list[Any]:
    query = (
        f"SELECT body FROM writes JOIN texts ON write_id = id WHERE {_CONVERSATIONS} "
        "ORDER BY place DESC LIMIT :count"
    )
    with _journal(root, newest_format) as db:
        return [json.loads(body) for (body,) in db.execute(query, {"canary": canary, "count": count})]


def per_day(root: str, newest_format: int, canary: str, days: int) -> float:
    """The mean over the last days. A younger journal counts for its own age, and for one day at least."""
    now = time.time()
    query = f"SELECT total(received_at >= :since), min(received_at) FROM writes WHERE {_CONVERSATIONS}"
    with _journal(root, newest_format) as db:
        count, first = db.execute(query, {"canary": canary, "since": now - days * _DAY}).fetchone()
    return float(count / min(max((now - first) / _DAY, 1), days)) if count else 0.0


@contextlib.contextmanager
def _journal(root: str, newest_format: int) -> Iterator[sqlite3.Connection]:
    path = Layout(root).journal
    if not path.exists():
        raise ErrandError(f"there is no journal at {path}.")
    try:
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=10)) as db:
            if db.execute("PRAGMA user_version").fetchone()[0] > newest_format:
                raise ErrandError(f"{path} is from a newer fleetmem. Upgrade this one.")
            yield db
    except sqlite3.Error as error:
        raise ErrandError(f"cannot read {path}: {error}.") from error
