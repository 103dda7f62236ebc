"""Agents that move: the old journal parks their writes and hands them over, and the new one takes them."""

import json
import sqlite3
import time
from collections.abc import Sequence

from fleetmem.node.journal.database import Database
from fleetmem.node.journal.entries import UNDECLARED, NewWrite
from fleetmem.protocol.moves import Departure, Parcel
from fleetmem.protocol.spec import AgentSpec, HostSpec
from fleetmem.protocol.tokens import ONLY_ITS_HASH
from fleetmem.protocol.writes import WriteKind

_MOST_PARCELS, _MOST_BYTES = 200, 2**20
_PARKED = """
SELECT id, kind, session_id, memory_id, idempotency_key, received_at, said, body
FROM writes JOIN texts ON write_id = id WHERE state = 'parked' AND reason = ? ORDER BY behind, place LIMIT ?
"""


class Departures:
    def __init__(self, database: Database) -> None:
        self._db = database
        self._guarded = self._with_tokens()

    def all(self) -> list[Departure]:
        return [
            Departure.model_validate_json(row[0]) for row in self._db.rows("SELECT record FROM departures")
        ]

    def recorded(self, departure: Departure) -> Departure | None:
        return next((each for each in self.all() if each.reason == departure.reason), None)

    def with_guarded(self, spec: HostSpec) -> HostSpec:
        """For the gate. What is parked here goes on to the agent, so it needs the agent's token as before."""
        users, names = {a.user_id for a in spec.agents}, {a.name for a in spec.agents}
        gone = [agent for agent in self._guarded if agent.user_id not in users and agent.name not in names]
        return spec.model_copy(update={"agents": (*spec.agents, *gone)}) if gone else spec

    def record(self, departure: Departure) -> None:
        if (earlier := self.recorded(departure)) and not earlier.whole_user:
            departure = departure.model_copy(update={"whole_user": False})
        agent = departure.agent
        values = (
            agent.user_id,
            None if departure.whole_user else agent.agent_id,
            departure.model_dump_json(),
        )
        with self._db.transaction() as db:
            db.execute("INSERT OR REPLACE INTO departures VALUES (?, ?, ?, ?)", (departure.reason, *values))
            db.execute(
                "UPDATE writes SET state = 'parked', reason = ?1 WHERE state IN ('queued', 'parked')"
                " AND place IN (SELECT place FROM held_for_moves WHERE reason = ?1)",
                (departure.reason,),
            )
        self._guarded = self._with_tokens()

    def lift(self, agent: AgentSpec) -> None:
        """The namespace is in use here again. What was parked for a move waits, like any write, for its agent."""
        for departure in (each for each in self.all() if each.agent.user_id == agent.user_id):
            if departure.agent.agent_id != agent.agent_id:
                self.record(departure.model_copy(update={"whole_user": False}))
                continue
            with self._db.transaction() as db:
                db.execute("DELETE FROM departures WHERE reason = ?", (departure.reason,))
                update = "UPDATE writes SET reason = ? WHERE state = 'parked' AND reason = ?"
                db.execute(update, (UNDECLARED, departure.reason))
        self._guarded = self._with_tokens()

    def _with_tokens(self) -> list[AgentSpec]:
        return [d.agent.model_copy(update={"token": ONLY_ITS_HASH}) for d in self.all() if d.agent.token]

    def is_delivering(self, agent: AgentSpec) -> bool:
        query = "SELECT 1 FROM writes WHERE state IN ('queued', 'delivering') AND state = 'delivering' AND lane = ?"
        return bool(self._db.rows(query, agent.user_id))

    def parcels(self, departure: Departure) -> list[Parcel]:
        parcels, size = [], 0
        with self._db.transaction() as db:
            for row in db.execute(_PARKED, (departure.reason, _MOST_PARCELS)):
                parcels.append(_parcel(row))
                if (size := size + len(row["body"])) > _MOST_BYTES:
                    break
        return parcels

    def give_up(self, departure: Departure, ids: Sequence[str]) -> None:
        """Their keys go too, so that a repeat of one is passed on, and is known again if the agent comes back."""
        among = "IN (SELECT value FROM json_each(?))"
        with self._db.transaction() as db:
            db.execute(f"DELETE FROM texts WHERE write_id {among}", (json.dumps(ids),))
            db.execute(
                f"UPDATE writes SET state = 'dropped', reason = ?, ended_at = ?, idempotency_key = NULL"
                f" WHERE id {among}",
                (f"passed on to {departure.heir.name} on {departure.new_host}", time.time(), json.dumps(ids)),
            )


def taken_over(parcel: Parcel, agent: AgentSpec, *, shares_user: bool) -> NewWrite:
    """It has a key, so that it is taken once, however often it is passed on."""
    ids = {"user_id": agent.user_id, "agent_id": agent.agent_id}
    body = parcel.body | {key: value for key, value in ids.items() if key in parcel.body}
    if parcel.kind is WriteKind.DELETE_ALL and (shares_user or "agent_ids" in body):
        body["agent_ids"] = [agent.agent_id]
    is_edit = parcel.kind in (WriteKind.UPDATE, WriteKind.DELETE)
    return NewWrite(
        kind=parcel.kind,
        body=body,
        user_id=None if is_edit else agent.user_id,
        agent_id=None if is_edit else agent.agent_id,
        owner=agent.ids if is_edit else None,
        session_id=parcel.session_id,
        memory_id=parcel.memory_id,
        said=parcel.said,
        # An edit's own key names no user, so after a rename it would find the parked write itself.
        idempotency_key=parcel.key if parcel.key and not is_edit else f"moved {parcel.id}",
    )


def _parcel(row: sqlite3.Row) -> Parcel:
    key = json.loads(row["idempotency_key"])[-1] if row["idempotency_key"] else None
    return Parcel.model_validate({**dict(row), "key": key, "body": json.loads(row["body"])})
