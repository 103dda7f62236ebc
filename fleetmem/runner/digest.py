"""Run one agent's digest while searches go on, and judge it by what landed in the graph."""

import asyncio
import json
import math
import threading
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

from . import effects
from .activity import Activity, FaultSource, Stage, current, note_fault, setting
from .backlog import Backlog
from .bank import Bank
from .errors import RequestError, StoreOutageError
from .logs import log
from .rows import Schema
from .stores.kuzu_effects import fingerprints
from .stores.undo_log import Key

Schemas = Mapping[str, Schema]

_COUNTS = ("total_facts_all", "fresh_facts", "clusters_found")
_one_at_a_time = threading.Lock()


class DigestOutcome(StrEnum):
    DIGESTED = "digested"
    NOTHING_TO_DO = "nothing_to_do"
    FAILED = "failed"


@dataclass(frozen=True)
class DigestVerdict:
    outcome: DigestOutcome
    facts: int = 0
    clusters: int = 0
    schemas: int = 0
    reason: str | None = None
    damaged: bool = False
    left: int = 0  # facts of a backlog that wait for the next digest
    effects: str | None = None  # None if it changed nothing


def _was_rejected(call: Mapping[str, Any]) -> bool:
    result = call.get("result") or {}
    return bool(call.get("error") or (json.loads(result) if isinstance(result, str) else result).get("error"))


def _agents_of(results: Sequence[Mapping[str, Any]]) -> list[Mapping[str, Any]]:
    return [result.get("results", {}).get("system2_agent", {}) for result in results]


def _failure(activity: Activity, agents: Sequence[Mapping[str, Any]]) -> str | None:
    # The sweeper only adds to schemas that have landed, and takes up next time what it missed.
    faults = [fault for fault in activity.faults if fault.stage is not Stage.SWEEP]
    if causes := [fault for fault in faults if fault.source is not FaultSource.SDK]:
        return causes[0].sentence
    if not all(agent.get("success") for agent in agents):
        return f"Hy-Memory's digest failed ({agents[-1].get('continuation_reason') or 'it gave no reason'})"
    return None


def _why_idle(activity: Activity, facts: int, clusters: int) -> str:
    if clusters:
        return "the model found nothing to abstract"
    if facts:
        return "the new facts are too few or too scattered to form a cluster"
    return "no new facts" if (activity.offered or {}).get("total_facts_all") else "no facts"


def judge(
    before: Schemas, after: Schemas, activity: Activity, results: Sequence[Mapping[str, Any]]
) -> DigestVerdict:
    """Hy-Memory reports success for most failures."""
    offered = activity.offered or {}
    facts, clusters = int(offered.get("fresh_facts", 0)), int(offered.get("clusters_found", 0))
    new = [schema for schema_id, schema in after.items() if schema_id not in before]
    agents = _agents_of(results)
    rejected = sum(_was_rejected(call) for agent in agents for call in agent.get("tool_calls", []))

    def verdict(outcome: DigestOutcome, reason: str | None, damaged: bool = False) -> DigestVerdict:
        return DigestVerdict(outcome, facts, clusters, len(new), reason, damaged)

    failure = _failure(activity, agents)
    if blind := sum(not schema.has_vector for schema in new):
        reason = f"{blind} new schemas have no vector, so no search would find them"
        return verdict(DigestOutcome.FAILED, f"{reason}: {failure}" if failure else reason, damaged=True)
    if failure:
        return verdict(DigestOutcome.FAILED, failure)
    if after != before:
        remarks = [f"{rejected} of the model's operations were rejected"] if rejected else []
        remarks += [f.sentence for f in activity.faults if f.source is not FaultSource.SDK][:1]
        return verdict(DigestOutcome.DIGESTED, "; ".join(remarks) or None)
    if activity.digest_ops:
        reason = f"none of the model's {activity.digest_ops} operations reached the graph"
        return verdict(DigestOutcome.FAILED, reason)
    return verdict(DigestOutcome.NOTHING_TO_DO, _why_idle(activity, facts, clusters))


async def _rounds(bank: Bank, user_id: str, agent_id: str) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = []
    remaining = float("inf")
    while True:
        results.append(result := await bank.client.digest_round(user_id, agent_id))
        previous, remaining = remaining, result.get("remaining_fresh_facts", 0)
        if not (result.get("success") and result.get("should_continue") and remaining < previous):
            return results


async def _work_through(
    bank: Bank,
    user_id: str,
    agent_id: str,
    activity: Activity,
    deadline: float,
    results: list[dict[str, Any]],
) -> int:
    """Returns how many facts are left. Some work is done however late it is, or a slow host would never finish."""
    backlog, found = Backlog(bank.collection, user_id, agent_id, bank.adapter.is_undigested), Counter[str]()
    for portion in backlog.portions():
        if portion == ():
            if time.monotonic() > deadline:
                break
            continue
        activity.show(portion)
        results += await _rounds(bank, user_id, agent_id)
        found.update({name: (activity.offered or {}).get(name, 0) for name in _COUNTS})
        if _failure(activity, _agents_of(results)):
            break
    # A large bank is not shown whole, so Hy-Memory's counts of it would be too low.
    if backlog.is_long:
        found["fresh_facts"] = backlog.examined
    found["total_facts_all"] += not backlog.is_small
    activity.offered = found
    return backlog.left


def digest(bank: Bank, request: dict[str, Any]) -> DigestVerdict:
    attempt_id, user_id, agent_id = (request.get(key) for key in ("attempt_id", "user_id", "agent_id"))
    if not (attempt_id and user_id and agent_id):  # with no agent id, it would mark every agent's facts
        raise RequestError(400, "a digest needs attempt_id, user_id and agent_id")
    if bank.client.mode != "ultra" or bank.graph is None:
        return DigestVerdict(DigestOutcome.FAILED, reason=f"there is no digest in {bank.client.mode} mode")
    if bank.graph.problem:
        return DigestVerdict(DigestOutcome.FAILED, reason=bank.graph.problem)
    try:
        bank.client.store.require_ready()
    except StoreOutageError as error:
        return DigestVerdict(DigestOutcome.FAILED, reason=str(error))
    deadline = time.monotonic() + request.get("seconds", math.inf)
    with _one_at_a_time:
        before, old = bank.graph.schemas(user_id), fingerprints(bank.graph, user_id)
        activity = Activity(attempt_id)
        results, left = list[dict[str, Any]](), 0
        with setting(current, activity):
            try:
                left = asyncio.run(_work_through(bank, user_id, agent_id, activity, deadline, results))
            except Exception as error:  # noqa: BLE001
                log.exception("the digest raised")
                note_fault(FaultSource.GRAPH, f"Hy-Memory's digest raised {type(error).__name__}")
        verdict = judge(before, bank.graph.schemas(user_id), activity, results)
        new = fingerprints(bank.graph, user_id)
        keys: list[Key] = [("row", row_id) for row_id in activity.before]
        keys += [key for key in old | new if old.get(key) != new.get(key)]
        return replace(verdict, left=left, effects=effects.read(bank, keys) if keys else None)
