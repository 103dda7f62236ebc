"""Moves namespaces, in Chroma and in the graph."""

import json
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ..attempts.effects import Row, stated_at
from ..errors import FaultError
from ..stores.chroma_watch import read_rows
from ..stores.kuzu_graph import Graph
from .rows import ids_in, pages, update

Ids = tuple[str, str]
Moves = Mapping[Ids, Ids]

_LINKS = ("supersedes", "superseded_by")


def move_rows(collection: Any, moves: Moves, users_kept: Collection[str]) -> list[str]:
    """Returns the rows that moved. `users_kept` are the user ids that agents have afterwards."""
    users = sorted({user for user, _ in moves})
    moved: list[str] = []
    ownerless: dict[str, Row] = {}  # Hy-Memory 2.x keeps a user's basic information under no agent
    linked: dict[str, Row] = {}
    staying = set(users_kept)
    for page in pages(collection, ids_in(collection, where={"user_id": {"$in": users}})):
        changes = {}
        for row_id, row in page.items():
            if not row["agent_id"]:
                ownerless[row_id] = row
                continue
            if target := moves.get((row["user_id"], row["agent_id"])):
                changes[row_id] = _filed_under(row, target)
            else:
                staying.add(row["user_id"])
            if any(_linked(row, link) for link in _LINKS):
                linked[row_id] = row | changes.get(row_id, {})
        update(collection, changes)
        for row_id, row in read_rows(collection, ids=list(changes)).items():
            if row["isolation_key"] != changes[row_id]["isolation_key"]:
                raise FaultError("a row did not move")
        moved += changes
    for row_id, change in parted_chains(linked).items():
        update(collection, {row_id: change})
    for user in users:
        heirs = {target[0] for source, target in moves.items() if source[0] == user} - {user}
        rows = [row_id for row_id, row in ownerless.items() if row["user_id"] == user]
        if rows and heirs:
            moved += [row_id for heir in sorted(heirs) for row_id in _copy_to(collection, rows, heir)]
            if user not in staying:
                collection.delete(ids=rows)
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
            for n, row_id in enumerate(own):
                changes[row_id] = {
                    "supersedes": json.dumps(nodes[n - 1 : n]) if n else "",
                    "superseded_by": json.dumps(nodes[n + 1 : n + 2]) if row_id != own[-1] else "",
                }
            if rows[own[-1]]["status"] == "superseded":
                changes[own[-1]] |= {"status": "active", "is_latest": True}
    return changes


def move_graph(graph: Graph, moves: Moves) -> None:
    if "Memory" not in graph.keys:
        return
    for (user, agent), (new_user, new_agent) in moves.items():
        old, new = f"{user}::{agent}", f"{new_user}::{new_agent}"
        for table in [table for table in graph.keys if "isolation_key" in graph.columns(table)]:
            owned = "user_id" in graph.columns(table)
            scope = (
                {"user": user, "agent": agent} if owned else {"bare": old, "whole": f"{old}::default_session"}
            )
            mine = (
                "n.user_id = $user AND n.agent_id = $agent" if owned else "n.isolation_key IN [$bare, $whole]"
            )
            found = graph.rows(f"MATCH (n:{table}) WHERE {mine} RETURN DISTINCT n.isolation_key", **scope)
            for [key] in found:
                values = {"isolation_key": new + key.removeprefix(old)}
                _refile(
                    graph,
                    table,
                    key,
                    values | ({"user_id": new_user, "agent_id": new_agent} if owned else {}),
                )
    for table, source, target in graph.edge_tables:
        if source == target == "Memory":  # such an edge would lead one user's search to another's facts
            graph.rows(f"MATCH (a:Memory)-[r:{table}]->(b:Memory) WHERE a.user_id <> b.user_id DELETE r")


def _refile(graph: Graph, table: str, isolation_key: str, values: dict[str, str]) -> None:
    match = f"MATCH (n:{table}) WHERE n.isolation_key = $old"
    if table not in ("User", "Topic"):
        graph.rows(f"{match} SET {', '.join(f'n.{k} = ${k}' for k in values)}", old=isolation_key, **values)
        return
    # The primary keys of these come from the namespace, and Kuzu cannot change one.
    key = graph.keys[table]
    for [node] in graph.rows(f"{match} RETURN n", old=isolation_key):
        heir = {name: value for name, value in node.items() if value is not None and name[0] != "_"} | values
        if table == "Topic":
            name = f"{heir['isolation_key']}:{heir['name']}"
            heir[key] = f"topic_{uuid.uuid5(uuid.NAMESPACE_URL, name).hex[:12]}"
        if not graph.rows(f"MATCH (n:{table} {{{key}: $id}}) RETURN n.{key}", id=heir[key]):
            graph.rows(f"CREATE (:{table} {{{', '.join(f'{name}: ${name}' for name in heir)}}})", **heir)
        old, new = (f"({name}:{table} {{{key}: ${name}}})" for name in ("old", "new"))
        for edges, source, target in graph.edge_tables:
            if table in (source, target):
                kept = ", ".join(f"{name}: r.{name}" for name in graph.columns(edges))
                left, right = ("-", "->") if source == table else ("<-", "-")
                graph.rows(
                    f"MATCH {old}{left}[r:{edges}]{right}(other), {new} "
                    f"CREATE (new){left}[:{edges} {{{kept}}}]{right}(other)",
                    old=node[key],
                    new=heir[key],
                )
        graph.rows(f"MATCH {old} DETACH DELETE old", old=node[key])


def _filed_under(row: Row, ids: Ids) -> Row:
    key = f"{ids[0]}::{ids[1]}::{row.get('session_id') or 'default_session'}"
    return {"user_id": ids[0], "agent_id": ids[1], "isolation_key": key}


def _linked(row: Row, link: str) -> list[str]:
    return list(json.loads(row.get(link) or "[]"))


def _chains(rows: Mapping[str, Row]) -> Iterator[set[str]]:
    unseen = {row["node_id"]: row_id for row_id, row in rows.items()}
    while unseen:
        chain, wanted = set(), [next(iter(unseen))]
        while wanted:
            if row_id := unseen.pop(wanted.pop(), None):
                chain.add(row_id)
                wanted += [node for link in _LINKS for node in _linked(rows[row_id], link)]
        yield chain


def _copy_to(collection: Any, ids: list[str], user: str) -> list[str]:
    def renamed(node_id: str) -> str:
        return str(uuid.uuid5(uuid.NAMESPACE_URL, f"{user}:{node_id}"))

    found = collection.get(ids=ids, include=["metadatas", "documents", "embeddings"])
    rows = [
        row
        | _filed_under(row, (user, ""))
        | {link: json.dumps(list(map(renamed, _linked(row, link)))) for link in _LINKS if _linked(row, link)}
        | {"node_id": renamed(row["node_id"])}
        for row in found["metadatas"]
    ]
    copies = [row["node_id"] for row in rows]
    collection.upsert(
        ids=copies, metadatas=rows, documents=found["documents"], embeddings=found["embeddings"]
    )
    return copies
