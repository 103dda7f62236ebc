"""Effects in the journal: recording them, and choosing those by which a restore needs no model.

Effects fit only the bank that they were made in. Users do not share memories, so each user's changes form a chain,
and effects fit when the user's last change is the one that they first followed.
"""

import logging
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetmem.protocol.spec import SidecarSpec

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Effects:
    user_id: str
    at: float
    layout: str
    body: bytes = field(repr=False)
    write_id: str | None = None  # None for a digest


class Change(NamedTuple):
    position: int
    origin: int  # where its effects were first applied; for one without effects, its own position
    user_id: str | None = None  # None for a restore or a break
    write_id: str | None = None  # None for a digest, and for a write that stored no memory
    base: int | None = None  # a restore's


def layout_of(sidecar: SidecarSpec) -> str:
    return f"{sidecar.version} {sidecar.mode}"


def add_change(db: sqlite3.Connection, write_id: str | None, effects: Effects | None) -> None:
    position = db.execute("INSERT INTO changes (write_id) VALUES (?)", (write_id,)).lastrowid
    if effects:
        values = (position, effects.write_id, effects.user_id, effects.at, effects.layout, effects.body)
        db.execute("INSERT INTO effects VALUES (?, ?, ?, ?, ?, ?)", values)
        db.execute("INSERT INTO applications VALUES (?1, ?1, ?2)", (position, effects.user_id))


def add_repeat(db: sqlite3.Connection, change: Change) -> None:
    position = db.execute("INSERT INTO changes (write_id) VALUES (?)", (change.write_id,)).lastrowid
    db.execute("INSERT INTO applications VALUES (?, ?, ?)", (position, change.origin, change.user_id))


def add_break(db: sqlite3.Connection) -> None:
    """Begins every user's chain anew: after a repair, which may change every row, or another journal's snapshot."""
    position = db.execute("INSERT INTO changes DEFAULT VALUES").lastrowid
    db.execute("INSERT INTO applications VALUES (?1, ?1, NULL)", (position,))


def history(db: sqlite3.Connection) -> list[Change]:
    rows = db.execute(
        "SELECT position, coalesce(origin, position), coalesce(writes.user_id, applications.user_id), write_id,"
        " base FROM changes LEFT JOIN applications USING (position) LEFT JOIN writes ON id = write_id"
        " ORDER BY position"
    )
    return list(map(Change._make, rows))


def usable(db: sqlite3.Connection, layout: str, until: float | None) -> dict[int, bool]:
    """The origins of the effects that could be applied, each with whether it is a delete_all's."""
    query = "SELECT origin, body FROM effects WHERE layout = ? AND at <= coalesce(?, at)"
    return {
        origin: not body for origin, body in db.execute(query, (layout, until)) if _is_whole(origin, body)
    }


def _is_whole(origin: int, body: bytes) -> bool:
    try:
        return not body or bool(zlib.decompress(body))
    except (zlib.error, TypeError):
        logger.error("the effects of change %d are damaged, and a restore cannot use them", origin)
        return False


def _links(changes: Iterable[Change], start: int) -> tuple[dict[int, int], dict[str | None, int]]:
    """The origin that each origin first followed, and each user's last at `start`. None stands for any other user."""
    changes = list(changes)
    wanted = sorted({start, *(change.base for change in changes if change.base is not None)}, reverse=True)
    last: dict[str | None, int] = {None: 0}
    last_at: dict[int, dict[str | None, int]] = {}
    follows: dict[int, int] = {}
    for change in changes:
        while wanted and wanted[-1] < change.position:
            last_at[wanted.pop()] = dict(last)
        if change.base is not None:
            last = dict(last_at.get(change.base, {None: change.position}))
        elif change.user_id is None:
            last = {None: change.origin}
        else:
            follows.setdefault(change.origin, last.get(change.user_id, last[None]))
            last[change.user_id] = change.origin
    return follows, last_at.get(start, last)


def exact_changes(
    changes: Sequence[Change],
    start: int,
    due: Mapping[str, Sequence[str]],
    available: Mapping[int, bool],
    allowed: Collection[int],
) -> list[Change]:
    """The changes whose effects lead on from position `start`, in an order in which they can be applied.

    `due` lists each user's writes that are to come back, in order. Those that the result lacks must be delivered
    again, and so must all of that user's later ones. Only changes at the positions in `allowed` are taken.
    """
    follows, last = _links(changes, start)
    after: dict[tuple[str, int], list[Change]] = defaultdict(list)
    erasures: dict[str | None, Change] = {}
    for change in changes:
        if change.user_id is not None and change.origin in available and change.position in allowed:
            after[change.user_id, follows[change.origin]].append(change)
            if available[change.origin]:
                erasures[change.write_id] = change
    exact = []
    for user in dict.fromkeys([*(user for user, _ in after), *due]):
        writes, tip = list(reversed(due.get(user, ()))), last.get(user, last[None])
        while True:
            turn = writes[-1] if writes else None
            fitting = [change for change in after.pop((user, tip), ()) if change.write_id in (None, turn)]
            # A delete_all has erased the effects before it, and needs none of them.
            if not (step := fitting[-1] if fitting else erasures.get(turn)):
                break
            exact.append(step)
            tip = step.origin
            if step.write_id:
                writes.pop()
    return exact
