"""Reads, which change nothing and do not pass a failure off as an empty bank."""

from typing import Any

from . import raw_recall
from .activity import Activity, FaultSource, current, setting
from .bank import Bank
from .hy_memory import client
from .stores.chroma_watch import without_vectors

SEARCH, LIST = "/api/v1/search", "/api/v1/list"
_INTENTION_SCORE = 0.3  # below the 0.4 that a fact needs, since a missed reminder does more harm


def read(bank: Bank, method: str, path: str, body: dict[str, Any] | None = None) -> client.Reply:
    activity = Activity(read_only=True)
    with setting(current, activity), setting(without_vectors, path == LIST):  # 1.x would load them all
        status, reply = client.ask(method, path, body)
        if path == SEARCH and status == 200 and body and not activity.faults and raw_recall.is_needed(bank):
            reply["memories"]["normal"] += raw_recall.raw_hits(bank, body)
    if bank.graph and bank.graph.problem:  # the facts report it, and recall goes on without schemas
        activity.faults = [fault for fault in activity.faults if fault.source is not FaultSource.GRAPH]
    refused = status >= 400 and all(fault.source is FaultSource.SDK for fault in activity.faults)
    if activity.faults and not refused and not path.startswith("/api/v1/status"):
        return 503, {"error": "; ".join(activity.sentences())}
    if path == SEARCH and status == 200:
        memories = reply["memories"]
        # The only sign that Hy-Memory gives. Lite mode has no such key even when all is well.
        if "rewrite" not in reply and not any(memories.values()) and bank.client.mode != "lite":
            return 503, {"error": "Hy-Memory's search failed"}
        # Hy-Memory returns the nearest intentions, however far they are.
        least = (body or {}).get("min_score", _INTENTION_SCORE)
        if "proactive" in memories:
            memories["proactive"] = [hit for hit in memories["proactive"] if hit["score"] >= least]
        memories.setdefault("profile", memories.get("schema", []))  # where the Hermes plugin looks
    return status, reply
