"""Puts the catalog's hits into the shape of Hy-Memory's reply to a search. Pure."""

from collections.abc import Iterable

from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.node.gate.replies import Hits

USUAL_LIMIT = 10
_CHANNELS = {"l6_schema": ("schema", "profile"), "l7_intention": ("proactive",)}


def channels(pending: Hits, found: Iterable[tuple[CatalogEntry, float]]) -> dict[str, Hits]:
    shaped: dict[str, Hits] = {"profile": [], "schema": [], "proactive": [], "normal": [*pending]}
    for entry, score in found:
        hit = {
            name: getattr(entry, name) for name in ("memory_id", "content", "layer", "agent_id", "memory_at")
        }
        for channel in _CHANNELS.get(entry.layer, ("normal",)):
            shaped[channel].append(hit | {"score": round(score, 4)})
    return shaped
