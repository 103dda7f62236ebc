"""Run one agent's digest while searches go on."""

import asyncio
import threading
from typing import Any

from ..activity import Activity, FaultSource, current, note_fault, setting
from ..bank import Bank
from ..errors import RequestError
from ..logs import log
from .verdict import DigestOutcome, DigestVerdict, judge

_one_at_a_time = threading.Lock()


async def _rounds(bank: Bank, user_id: str, agent_id: str) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = []
    remaining = float("inf")
    while True:
        results.append(result := await bank.client.digest_round(user_id, agent_id))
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
        before = bank.graph.schemas(user_id)
        activity = Activity(attempt_id)
        results: list[dict[str, Any]] = []
        with setting(current, activity):
            try:
                results = asyncio.run(_rounds(bank, user_id, agent_id))
            except Exception as error:  # noqa: BLE001
                log.exception("the digest raised")
                note_fault(FaultSource.GRAPH, f"Hy-Memory's digest raised {type(error).__name__}")
        return judge(before, bank.graph.schemas(user_id), activity, results)
