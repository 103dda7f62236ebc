"""Requests that store nothing: Hy-Memory's reads, and trials of the models on the real bank and prompt."""

import json
from datetime import datetime
from typing import Any

from .activity import Activity, FaultSource, current, setting
from .bank import Bank
from .hy_memory.client import Reply, ask
from .listing import LIST, list_memories
from .logs import describe
from .rows import cosine
from .stores.index_sample import stored_vectors
from .stores.vector_store import without_vectors

SEARCH = "/api/v1/search"
_INTENTION_SCORE = 0.3  # below the 0.4 that a fact needs, since a missed reminder does more harm
_TEXTS_COMPARED = 10


def read(bank: Bank, method: str, path: str, body: dict[str, Any] | None = None) -> Reply:
    """It does not pass a failure off as an empty bank."""
    activity = Activity(read_only=True)
    with setting(current, activity), setting(without_vectors, path == LIST):  # 1.x would load them all
        is_listing = (method, path) == ("POST", LIST)
        status, reply = list_memories(bank.collection, body or {}) if is_listing else ask(method, path, body)
        searched = path == SEARCH and status == 200 and not activity.faults
        if searched and body and (missed := bank.adapter.missed_hits(bank.client, body)):
            reply["memories"]["normal"] += missed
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


def try_embedder(bank: Bank, request: dict[str, Any]) -> dict[str, Any]:
    """How alike the embedder's vectors of some stored texts are to those in the bank."""
    activity = Activity(str(request["attempt_id"]), read_only=True)
    try:
        with setting(current, activity):
            stored = stored_vectors(bank.collection, _TEXTS_COMPARED)
            fresh = bank.client.embed(list(stored), cached=False)
    except Exception as error:  # noqa: BLE001 - the node reports that it could not check
        return {"faults": activity.sentences() or [describe(error)]}
    return {"likenesses": [cosine(old, new) for old, new in zip(stored.values(), fresh, strict=True)]}


def try_extraction(bank: Bank, request: dict[str, Any]) -> dict[str, Any]:
    """What the model extracts from a conversation."""
    activity = Activity(str(request["attempt_id"]), read_only=True)
    extractor = bank.client.new_extractor()
    today = datetime.now().astimezone().date().isoformat()
    with setting(current, activity):
        result = bank.client.run(extractor.extract(json.dumps(request["turn"]), current_time=today))
    return {"extracted": json.dumps(result.info, ensure_ascii=False), "faults": activity.sentences()}
