"""Hy-Memory 2.x keeps a node in the graph for each fact. This makes them for facts that no write of its own stored."""

from collections.abc import Sequence
from typing import Any

from .bank import Bank
from .errors import FaultError
from .hy_memory import names

FACT = "l2_fact"
_NEIGHBOURS = 5


def has_fact_nodes(bank: Bank) -> bool:
    return bank.graph is not None and not bank.version.startswith("1.")


def project(bank: Bank, row_ids: Sequence[str]) -> None:
    """Its own `build_memory_graph` compares every pair of facts; this asks the index for neighbours."""
    client, store = bank.client, bank.client._vector_store
    where = {"$and": [{"layer": FACT}, {"status": "active"}]}
    ids = bank.collection.get(ids=list(row_ids), where=where, include=[])["ids"] if row_ids else []
    if not ids:
        return
    found = bank.collection.get(ids=ids, include=["metadatas", "embeddings"])
    near = bank.collection.query(
        query_embeddings=found["embeddings"], n_results=_NEIGHBOURS + 1, include=["metadatas", "distances"]
    )
    neighbours: dict[str, Any] = {
        row["node_id"]: [
            (other["node_id"], 1 - distance)
            for other, distance in zip(others, distances, strict=True)
            if other["node_id"] != row["node_id"]
            if all(other[key] == row[key] for key in ("user_id", "agent_id", "layer", "status"))
        ]
        for row, others, distances in zip(
            found["metadatas"], near["metadatas"], near["distances"], strict=True
        )
    }
    counts = client._loop_thread.run(
        names.find("pipelines._graph.projector:project_memories_to_graph")(
            graph_store=client._graph_store,
            embed_service=client._embed_service,
            nodes=client._loop_thread.run(store.get_by_ids(list(neighbours))),
            vector_store=store,
            neighbors_by_node=neighbours,
            co_occurs_max_batch=0,  # they were not said together
        )
    )
    if counts["errors"] or counts["nodes"] != len(ids):
        raise FaultError(
            f"the graph took {counts['nodes']} of {len(ids)} facts, with {counts['errors']} errors"
        )
