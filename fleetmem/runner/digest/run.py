"""Run one agent's digest while searches go on."""

import asyncio
import inspect
import threading
from typing import Any

from ..activity import Activity, FaultSource, current, note_fault, setting
from ..attempts.effects import SCHEMA
from ..bank import Bank
from ..errors import RequestError
from ..hy_memory import names
from ..logs import log
from ..stores.kuzu_graph import Graph
from .verdict import DigestOutcome, DigestVerdict, Schema, Schemas, judge

_one_at_a_time = threading.Lock()


def _schemas(graph: Graph, user_id: str) -> Schemas:
    mine = "MATCH (m:Memory) WHERE m.user_id = $user AND m.layer = $layer"
    scope = {"user": user_id, "layer": SCHEMA}
    linked = graph.rows(
        f"{mine} MATCH (m)-[r:DERIVED_FROM|RELATED_TO]->() RETURN m.node_id, count(*)", **scope
    )
    edges = dict(linked)
    found = graph.rows(f"{mine} RETURN m.node_id, m.content, m.status, m.embedding IS NOT NULL", **scope)
    return {key: Schema(text, status, seen, edges.get(key, 0)) for key, text, status, seen in found}


async def _rounds(bank: Bank, user_id: str, agent_id: str) -> list[dict[str, Any]]:
    # Unwrapped, it runs in this thread's loop, and its clustering does not block the one that searches use.
    one_round = inspect.unwrap(names.digest_method())
    results: list[dict[str, Any]] = []
    remaining = float("inf")
    while True:
        results.append(result := await one_round(bank.client, user_id, agent_id))
        previous, remaining = remaining, result.get("remaining_fresh_facts", 0)
        if not (result.get("success") and result.get("should_continue") and remaining < previous):
            return results


def digest(bank: Bank, request: dict[str, Any]) -> DigestVerdict:
    attempt_id, user_id, agent_id = (request.get(key) for key in ("attempt_id", "user_id", "agent_id"))
    if not (attempt_id and user_id and agent_id):  # with no agent id, it would mark every agent's facts
        raise RequestError(400, "a digest needs attempt_id, user_id and agent_id")
    if bank.client.mode != "ultra" or bank.graph is None:
        return DigestVerdict(DigestOutcome.FAILED, reason=f"there is no digest in {bank.client.mode} mode")
    if bank.graph.problem:
        return DigestVerdict(DigestOutcome.FAILED, reason=bank.graph.problem)
    with _one_at_a_time:
        before = _schemas(bank.graph, user_id)
        activity = Activity(attempt_id)
        results: list[dict[str, Any]] = []
        with setting(current, activity):
            try:
                results = asyncio.run(_rounds(bank, user_id, agent_id))
            except Exception as error:  # noqa: BLE001
                log.exception("the digest raised")
                note_fault(FaultSource.GRAPH, f"Hy-Memory's digest raised {type(error).__name__}")
        return judge(before, _schemas(bank.graph, user_id), activity, results)
