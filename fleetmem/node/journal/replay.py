"""The journal against a snapshot: what a restore must deliver again, and what may be pruned."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fleetmem.errors import FleetmemError
from fleetmem.node.journal import effects
from fleetmem.node.journal.database import Database
from fleetmem.node.journal.effects import Change, Effects
from fleetmem.node.journal.imports import forget_undone_imports
from fleetmem.node.journal.queue import WAITING
from fleetmem.node.journal.recovery import GAP
from fleetmem.protocol.windows import Snapshot, WindowRecord
from fleetmem.protocol.writes import WriteState
from fleetmem.snapshots.retention import to_restore

LEFT_OUT = "left out by a restore"
RECORDS_KEPT = 30 * 86400  # a write's record outlives its text, so that a late repeat of its key is known
_PRUNED = "pruned through"


@dataclass(frozen=True)
class Replay:
    base: int
    in_snapshot: Sequence[str]
    again: Sequence[str]
    left_out: Sequence[str]
    exact: Sequence[Change] = ()  # the changes that come back by their effects, with no call to the model
    foreign: bool = False  # the snapshot is from another journal
    forgets: Sequence[str] = ()  # those of `again` by which the owner forgot something

    @property
    def by_model(self) -> list[str]:
        """Those of `again` that must be delivered again."""
        applied = {change.write_id for change in self.exact}
        return [write_id for write_id in self.again if write_id not in applied]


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

    def plan(
        self,
        snapshot: Snapshot,
        *,
        replay: bool,
        until: float | None,
        layout: str | None = None,
        as_it_was: bool = False,
    ) -> Replay:
        """Given a `layout`, it uses the effects that fit. `as_it_was` leaves out what earlier restores left out."""
        base = self._position_of(snapshot)
        if replay and not as_it_was and base < int(self._db.note(_PRUNED) or 0):
            raise FleetmemError(
                f"the journal no longer holds every write made since snapshot {snapshot.id}. "
                "Restore a newer one, or add --no-replay."
            )
        restores = self._restores()
        held = positions_held(base, restores)
        changes = defaultdict(list)
        foreign, forgets = snapshot.journal_id != self._db.id, {row[0] for row in self._db.rows(_FORGETS)}
        for row in self._db.rows(_REPLAYABLE, None if as_it_was else LEFT_OUT):
            changes[row["id"], row["user_id"], row["received_at"], row["state"]].append(row["position"])
        due: dict[str, list[str]] = defaultdict(list)
        in_snapshot: list[str] = []
        again: list[str] = []
        left_out: list[str] = []
        for (write_id, user_id, received_at, state), positions in changes.items():
            if write_id in forgets and foreign and received_at < snapshot.taken_at:
                continue  # what was forgotten may have been told again since
            if any(position in span for position in positions for span in held):
                in_snapshot.append(write_id)
            elif max(positions) > base or state == WriteState.QUEUED:
                wanted = write_id in forgets or (replay and (until is None or received_at <= until))
                (again if wanted else left_out).append(write_id)
                due[user_id] += [write_id] * wanted
        exact: list[Change] = []
        if replay and layout and self.follows(snapshot):
            spans = positions_held(self.position, restores) if as_it_was else [range(self.position + 1)]
            with self._db.transaction() as db:
                history, available = effects.history(db), effects.usable(db, layout, until)
            allowed = {
                c.position for c in history if c.position > base and any(c.position in s for s in spans)
            }
            exact = effects.exact_changes(history, base, due, available, allowed)
        return Replay(base, in_snapshot, again, left_out, exact, foreign, [i for i in again if i in forgets])

    def effects_of(self, change: Change) -> bytes:
        body: bytes = self._db.value("SELECT body FROM effects WHERE origin = ?", change.origin)
        return body

    def add_digests(self, done: Sequence[Effects], record: WindowRecord) -> None:
        """In one step with the record by which the digests can no longer be rolled back."""
        with self._db.transaction() as db:
            for each in done:
                effects.add_change(db, None, each)
            db.execute("UPDATE windows SET record = ? WHERE id = ?", (record.model_dump_json(), record.id))

    def rewind(self, plan: Replay, window_id: str) -> None:
        """Record that the bank has gone back to a snapshot. Nothing leaves the journal."""
        with self._db.transaction() as db:
            restore = "INSERT INTO changes (window_id, base) VALUES (?, ?)"
            restored_at = db.execute(restore, (window_id, plan.base)).lastrowid or 0
            if plan.foreign:
                effects.add_break(db)
            for change in plan.exact:
                effects.add_repeat(db, change)
            applied = [change.write_id for change in plan.exact if change.write_id]
            # Whatever an unsettled attempt did, it did to the bank that was replaced.
            db.execute(f"UPDATE writes SET state = 'queued' WHERE {WAITING}")
            for ids, update in (
                ([*plan.in_snapshot, *applied], "state = 'stored', reason = NULL"),
                (plan.by_model, "state = 'queued', reason = NULL, attempts = 0, replay = 1"),
                (plan.left_out, f"state = 'dropped', reason = '{LEFT_OUT}', ended_at = {time.time()}"),
            ):
                db.executemany(f"UPDATE writes SET {update} WHERE id = ?", [(write_id,) for write_id in ids])
            forget_undone_imports(db, plan.base, restored_at, facts_left_out=bool(plan.left_out))

    def follows(self, snapshot: Snapshot) -> bool:
        """Whether this journal saw every write since the snapshot."""
        gap = int(self._db.note(GAP) or 0)
        return snapshot.journal_id == self._db.id and snapshot.journal_position >= gap

    def leads_from(self, snapshot: Snapshot) -> bool:
        """Whether the bank as it last was can be made from the snapshot and this journal."""
        whole_since = max(int(self._db.note(key) or 0) for key in (_PRUNED, GAP))
        last = self._db.rows(_LAST_RESTORE)
        if any(restored == snapshot.id and position > whole_since for position, restored in last):
            return True
        at, spans = snapshot.journal_position, positions_held(self.position, self._restores())
        # A restore to position 0 may have been one of another journal's snapshot.
        on_the_way = any(span.start - 1 <= at < span.stop for span in spans) and (at > 0 or not last)
        return snapshot.journal_id == self._db.id and at >= whole_since and on_the_way

    def to_recover(self, snapshots: Sequence[Snapshot]) -> Snapshot | None:
        """Of these, newest first, the best one to make the bank from."""
        return next(filter(self.leads_from, snapshots), None) or to_restore(snapshots)

    def _restores(self) -> dict[int, int]:
        return dict(map(tuple, self._db.rows(_RESTORES)))

    def was_rewound_by(self, window_id: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM changes WHERE window_id = ?", window_id))

    def prune(self, kept: Sequence[Snapshot], now: float) -> None:
        """Erase the text that every kept snapshot already holds. Undelivered and parked writes stay.

        So does each forget, which holds no memory's text, since an older copy of the bank may yet be restored.
        """
        position = min(map(self._position_of, kept))
        before = min(snapshot.taken_at for snapshot in kept)
        covered = (
            "SELECT id FROM writes WHERE state IN ('stored', 'nothing_to_store', 'dropped') AND ended_at < ?"
            " AND NOT EXISTS (SELECT 1 FROM changes WHERE write_id = writes.id AND position > ?)"
        )
        pruned = max(position, int(self._db.note(_PRUNED) or 0))
        with self._db.transaction() as db:
            db.execute(f"DELETE FROM effects WHERE write_id IN ({covered})", (before, position))
            covered += f" AND id NOT IN ({_FORGETS})"
            db.execute(f"DELETE FROM texts WHERE write_id IN ({covered})", (before, position))
            db.execute(
                f"DELETE FROM writes WHERE id IN ({covered})", (min(before, now - RECORDS_KEPT), position)
            )
            db.execute(_PRUNE_DIGESTS, (position,))
            db.execute("INSERT OR REPLACE INTO notes VALUES (?, ?)", (_PRUNED, str(pruned)))
        self._db.flush_erased()

    def _position_of(self, snapshot: Snapshot) -> int:
        """A snapshot from another journal holds none of this one's writes."""
        return snapshot.journal_position if snapshot.journal_id == self._db.id else 0


_FORGETS = """
SELECT id FROM writes CROSS JOIN texts ON write_id = id
WHERE kind IN ('update', 'delete', 'delete_all') AND json_extract(body, '$.forget')
"""
_RESTORES = "SELECT position, base FROM changes WHERE base NOT NULL"
_LAST_RESTORE = """
SELECT position, json_extract(record, '$.snapshot') FROM changes LEFT JOIN windows ON id = window_id
WHERE base NOT NULL ORDER BY position DESC LIMIT 1
"""
_REPLAYABLE = """
SELECT id, user_id, received_at, state, position FROM changes
JOIN writes ON writes.id = changes.write_id JOIN texts ON texts.write_id = writes.id
WHERE state != 'dropped' OR reason = ? ORDER BY place
"""
_PRUNE_DIGESTS = """
DELETE FROM effects WHERE write_id IS NULL AND origin NOT IN (SELECT origin FROM applications WHERE position > ?)
"""
