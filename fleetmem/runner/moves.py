"""An agent's rows and schemas on their way to another bank, which may have another version and embedder."""

import json
from collections.abc import Sequence
from typing import Any

from .bank import Bank
from .errors import FaultError
from .rows import BASIC_INFO, FACT, RAW, SCHEMA, Row, filed_under
from .stores import kuzu_moves
from .stores.undo_log import decode_time, encode_time
from .stores.vector_store import OneOf, embedded

Thing = dict[str, Any]  # a `row`, or a `schema` with its `nodes` and `edges`


def belongings(bank: Bank, user_id: str, agent_id: str, ownerless: bool) -> list[str]:
    """2.x keeps a user's basic info under no agent."""
    rows = bank.collection.ids({"user_id": user_id, "agent_id": OneOf([agent_id, *[""] * ownerless])})
    return rows + (kuzu_moves.schemas_of(bank.graph, user_id, agent_id) if bank.graph else [])


def pack(bank: Bank, ids: Sequence[str]) -> dict[str, Thing]:
    things: dict[str, Thing] = {key: {"row": row} for key, row in bank.collection.get(ids).items()}
    for key in ids:
        if key not in things and bank.graph and (node := bank.graph.memory(key)) and node["layer"] == SCHEMA:
            things[key] = json.loads(json.dumps(kuzu_moves.pack_schema(bank.graph, key), default=encode_time))
    return things


def unpack(bank: Bank, things: Sequence[Thing], user_id: str, agent_id: str) -> None:
    """It may be repeated."""
    client = bank.client
    rows = {
        client.row_id(t["row"]["node_id"]): _fitted(bank, t["row"], user_id, agent_id)
        for t in things
        if "row" in t
    }
    there = bank.collection.get(list(rows))
    if any(row["user_id"] != user_id for row in there.values()):
        raise FaultError("another user's memories on this host have the same ids")
    if rows:
        bank.collection.put(embedded(rows, client.embed))
    if bank.graph:
        bank.adapter.add_fact_nodes(client, [key for key in rows if key not in there])
    for thing in (thing for thing in things if "schema" in thing):
        if not bank.graph:
            raise FaultError("this bank has no graph to hold a schema")
        packed = json.loads(json.dumps(thing), object_hook=decode_time)
        kuzu_moves.unpack_schema(bank.graph, packed, user_id, agent_id, client.embed)


def _fitted(bank: Bank, row: Row, user_id: str, agent_id: str) -> Row:
    row = bank.adapter.row_defaults | row
    if row["layer"] == BASIC_INFO and not bank.adapter.basic_info_has_an_agent:
        return row | filed_under({}, user_id, "") | {"session_id": ""}
    is_raw = row["layer"] == FACT and bank.client.mode == "lite" and bank.adapter.lite_searches_only_raw_text
    session = {"session_id": row.get("session_id") or "default_session"}
    return row | session | filed_under(row, user_id, agent_id) | ({"layer": RAW} if is_raw else {})
