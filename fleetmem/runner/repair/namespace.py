"""Moves the rows of namespaces to others."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from ..errors import FaultError
from ..rows import Row, filed_under, linked, links_in_chain, stated_at
from ..stores.vector_store import OneOf, Record, VectorCollection

Ids = tuple[str, str]
Moves = Mapping[Ids, Ids]

_LINKS = ("supersedes", "superseded_by")


def move_rows(collection: VectorCollection, moves: Moves, users_kept: Collection[str]) -> list[str]:
    """Returns the rows that moved. `users_kept` are the user ids that agents have afterwards."""
    users = sorted({user for user, _ in moves})
    moved: list[str] = []
    ownerless: dict[str, Row] = {}  # Hy-Memory 2.x keeps a user's basic information under no agent
    chained: dict[str, Row] = {}
    staying = set(users_kept)
    for page in collection.pages(collection.ids({"user_id": OneOf(users)})):
        changes = {}
        for row_id, row in page.items():
            if not row["agent_id"]:
                ownerless[row_id] = row
                continue
            if target := moves.get((row["user_id"], row["agent_id"])):
                changes[row_id] = filed_under(row, *target)
            else:
                staying.add(row["user_id"])
            if any(linked(row, link) for link in _LINKS):
                chained[row_id] = row | changes.get(row_id, {})
        collection.update(changes)
        for row_id, row in collection.get(list(changes)).items():
            if row["isolation_key"] != changes[row_id]["isolation_key"]:
                raise FaultError("a row did not move")
        moved += changes
    for row_id, change in parted_chains(chained).items():
        collection.update({row_id: change})
    for user in users:
        heirs = {target[0] for source, target in moves.items() if source[0] == user} - {user}
        rows = [row_id for row_id, row in ownerless.items() if row["user_id"] == user]
        if rows and heirs:
            moved += [row_id for heir in sorted(heirs) for row_id in _copy_to(collection, rows, heir)]
            if user not in staying:
                collection.delete(rows)
    return moved


def parted_chains(rows: Mapping[str, Row]) -> dict[str, Row]:
    """Under one user id, 2.x lets one agent's fact replace another's. Each user gets its own values, as a chain."""
    changes: dict[str, Row] = {}
    for chain in _chains(rows):
        by_user = defaultdict(list)
        for row_id in sorted(
            chain, key=lambda row_id: (stated_at(rows[row_id]), rows[row_id]["status"] == "active")
        ):
            by_user[rows[row_id]["user_id"]].append(row_id)
        for own in by_user.values() if len(by_user) > 1 else ():
            nodes = [rows[row_id]["node_id"] for row_id in own]
            changes |= {row_id: links_in_chain(nodes, n) for n, row_id in enumerate(own)}
            if rows[own[-1]]["status"] == "superseded":
                changes[own[-1]] |= {"status": "active", "is_latest": True}
    return changes


def _chains(rows: Mapping[str, Row]) -> Iterator[set[str]]:
    unseen = {row["node_id"]: row_id for row_id, row in rows.items()}
    while unseen:
        chain, wanted = set(), [next(iter(unseen))]
        while wanted:
            if row_id := unseen.pop(wanted.pop(), None):
                chain.add(row_id)
                wanted += [node for link in _LINKS for node in linked(rows[row_id], link)]
        yield chain


def _copy_to(collection: VectorCollection, ids: list[str], user: str) -> list[str]:
    def renamed(node_id: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{user}:{node_id}"))

    copies = {}
    for row, vector, text in collection.records(ids).values():
        links = {
            link: json.dumps(list(map(renamed, linked(row, link)))) for link in _LINKS if linked(row, link)
        }
        copy = row | filed_under(row, user, "") | links | {"node_id": renamed(row["node_id"])}
        copies[copy["node_id"]] = Record(copy, vector, text)
    collection.put(copies)
    return list(copies)
