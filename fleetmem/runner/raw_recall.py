"""Recall in lite mode on 1.x, which stores only raw text and leaves raw text out of every search."""

from typing import Any

from .bank import Bank
from .hy_memory import names


def is_needed(bank: Bank) -> bool:
    return bank.client.mode == "lite" and bank.version.startswith("1.")


def raw_hits(bank: Bank, request: dict[str, Any]) -> list[dict[str, Any]]:
    client = bank.client

    async def search() -> Any:
        return await client._vector_store.search(
            query_embedding=await client._embed_service.embed(request["query"]),
            user_ids=request.get("user_ids") or [request["user_id"]],
            agent_ids=request.get("agent_ids"),
            layers=[names.find("models.memory:MemoryLayer.L1_RAW")],
            limit=request.get("limit", 10),
            score_threshold=request.get("min_score", 0.4),
        )

    sessions = request.get("session_ids")
    return [
        {
            "memory_id": node.node_id,
            "content": node.content,
            "score": round(hit["score"], 4),
            "layer": node.layer.value,
            "agent_id": node.agent_id,
            "memory_at": int(node.memory_at.timestamp()) if node.memory_at else None,
        }
        for hit in client._loop_thread.run(search())
        if (node := hit["node"]) and (not sessions or node.session_id in sessions)
    ]
