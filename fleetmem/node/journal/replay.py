"""The journal against a snapshot: what a restore must deliver again, and what may be pruned."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fleetmem.errors import FleetmemError
from fleetmem.node.journal.database import Database
from fleetmem.node.journal.imports import forget_undone_imports
from fleetmem.node.journal.queue import WAITING
from fleetmem.node.journal.recovery import GAP
from fleetmem.protocol.windows import Snapshot
from fleetmem.protocol.writes import WriteState

LEFT_OUT = "left out by a restore"
RECORDS_KEPT = 30 * 86400  # a write's record outlives its text, so that a late repeat of its key is known
_PRUNED = "pruned through"


@dataclass(frozen=True)
class Replay:
    base: int
    in_snapshot: Sequence[str]
    again: Sequence[str]
    left_out: Sequence[str]


def positions_held(position: int, restores: Mapping[int, int]) -> list[range]:
    """The changes that the bank held at a position. `restores` maps each restore to the one it went back to."""
    held = []
    while (restore := max((at for at in restores if at <= position), default=None)) is not None:
        held.append(range(restore + 1, position + 1))
        position = restores[restore]
    return [*held, range(1, position + 1)]


class Timeline:
    def __init__(self, database: Database) -> None:
        self._db = database

    @property
    def position(self) -> int:
        return self._db.position

    def last_change(self, user_id: str) -> int:
        """The position of the latest restore, or stored write of this user."""
        query = (
            "SELECT position FROM changes LEFT JOIN writes ON id = write_id"
            " WHERE user_id = ? OR base NOT NULL ORDER BY position DESC LIMIT 1"
        )
        return int(self._db.value(query, user_id) or 0)

    def plan(self, snapshot: Snapshot, *, replay: bool, until: float | None) -> Replay:
        base = self._position_of(snapshot)
        if replay and base < int(self._db.note(_PRUNED) or 0):
            raise FleetmemError(
                f"the journal no longer holds every write made since snapshot {snapshot.id}. "
                "Restore a newer one, or add --no-replay."
            )
        held = positions_held(base, dict(map(tuple, self._db.rows(_RESTORES))))
        changes = defaultdict(list)
        for row in self._db.rows(_REPLAYABLE, LEFT_OUT):
            changes[row["id"], row["received_at"], row["state"]].append(row["position"])
        in_snapshot: list[str] = []
        again: list[str] = []
        left_out: list[str] = []
        for (write_id, received_at, state), positions in changes.items():
            if any(position in span for position in positions for span in held):
                in_snapshot.append(write_id)
            elif max(positions) > base or state == WriteState.QUEUED:
                wanted = replay and (until is None or received_at <= until)
                (again if wanted else left_out).append(write_id)
        return Replay(base, in_snapshot, again, left_out)

    def rewind(self, plan: Replay, window_id: str) -> None:
        """Record that the bank has gone back to a snapshot. Nothing leaves the journal."""
        with self._db.transaction() as db:
            db.execute("INSERT INTO changes (window_id, base) VALUES (?, ?)", (window_id, plan.base))
            # Whatever an unsettled attempt did, it did to the bank that was replaced.
            db.execute(f"UPDATE writes SET state = 'queued' WHERE {WAITING}")
            for ids, change in (
                (plan.in_snapshot, "state = 'stored', reason = NULL"),
                (plan.again, "state = 'queued', reason = NULL, attempts = 0, replay = 1"),
                (plan.left_out, f"state = 'dropped', reason = '{LEFT_OUT}', ended_at = {time.time()}"),
            ):
                db.executemany(f"UPDATE writes SET {change} WHERE id = ?", [(write_id,) for write_id in ids])
            forget_undone_imports(db, plan.base, facts_left_out=bool(plan.left_out))

    def follows(self, snapshot: Snapshot) -> bool:
        """Whether this journal saw every write since the snapshot."""
        gap = int(self._db.note(GAP) or 0)
        return snapshot.journal_id == self._db.id and snapshot.journal_position >= gap

    def was_rewound_by(self, window_id: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM changes WHERE window_id = ?", window_id))

    def prune(self, kept: Sequence[Snapshot], now: float) -> None:
        """Erase the text that every kept snapshot already holds. Undelivered and parked writes stay."""
        position = min(map(self._position_of, kept))
        before = min(snapshot.taken_at for snapshot in kept)
        covered = (
            "SELECT id FROM writes WHERE state IN ('stored', 'nothing_to_store', 'dropped') AND ended_at < ?"
            " AND NOT EXISTS (SELECT 1 FROM changes WHERE write_id = writes.id AND position > ?)"
        )
        pruned = max(position, int(self._db.note(_PRUNED) or 0))
        with self._db.transaction() as db:
            db.execute(f"DELETE FROM texts WHERE write_id IN ({covered})", (before, position))
            db.execute(
                f"DELETE FROM writes WHERE id IN ({covered})", (min(before, now - RECORDS_KEPT), position)
            )
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (_PRUNED, str(pruned)))
        self._db.flush_erased()

    def _position_of(self, snapshot: Snapshot) -> int:
        """A snapshot from another journal holds none of this one's writes."""
        return snapshot.journal_position if snapshot.journal_id == self._db.id else 0


_RESTORES = "SELECT position, base FROM changes WHERE base NOT NULL"
_REPLAYABLE = """
SELECT id, received_at, state, position FROM changes
JOIN writes ON writes.id = changes.write_id JOIN texts ON texts.write_id = writes.id
WHERE state != 'dropped' OR reason = ?
"""
