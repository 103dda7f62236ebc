"""Shapes a search's reply for the client that an agent uses. Pure."""

import hashlib
from typing import Any

from fleetmem.protocol.spec import GateClient

Hits = list[dict[str, Any]]


def shaped_for(client: GateClient, channels: dict[str, Hits]) -> dict[str, Hits]:
    """The Hermes plugin looks for schemas under `profile`, which the other clients refuse or show twice."""
    if client is GateClient.HERMES_PLUGIN:
        return channels
    sources = {"normal": ("normal",), "schema": ("schema", "profile"), "proactive": ("proactive",)}
    shaped: dict[str, Hits] = {channel: [] for channel in sources}
    seen = set()
    for channel, names in sources.items():
        for hit in (_with_id(hit) for name in names for hit in channels.get(name) or ()):
            if hit["memory_id"] not in seen:
                seen.add(hit["memory_id"])
                shaped[channel].append(hit)
    return shaped


def _with_id(hit: dict[str, Any]) -> dict[str, Any]:
    """A pending hit is no memory yet. These clients refuse a blank id, and show each id once."""
    if hit.get("memory_id"):
        return hit
    words = f"{hit.get('request_id')} {hit.get('content')}"
    return hit | {"memory_id": f"pending-{hashlib.sha256(words.encode(errors='replace')).hexdigest()[:16]}"}
