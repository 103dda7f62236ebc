"""How Hy-Memory's major versions differ: one adapter for each."""

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from ..errors import FaultError
from ..rows import FACT, RAW, Row, custom_of
from .client import Client
from .names import ClientName, Name, NameOf2, require, version

_NEIGHBOURS = 5

# 2.x links every pair of facts in one write as said together. While this is set, only their meaning links them.
said_apart = ContextVar("said_apart", default=False)


class Adapter:
    """The methods are those of a version that needs no help."""

    turn_keys: tuple[str, ...]  # what the extractor is shown of a message
    edits_take_a_query: bool
    basic_info_has_an_agent: bool
    lite_searches_only_raw_text: bool
    has_fact_nodes: bool  # whether its graph has a node for each fact
    graph_columns: dict[tuple[str, str], str]  # what it needs of an older graph, and does not add itself
    row_defaults: dict[str, str]  # and of an older row

    def adapt(self) -> None:
        """Check this version's own names, and make its own changes to Hy-Memory."""

    def has_graph(self, mode: str) -> bool:
        return mode == "ultra"

    def is_undigested(self, row: Row) -> bool:
        return not custom_of(row).get("s2_evidence_count")

    def new_embed_service(self) -> Any:
        """Set up as the server would, with no client, since that would open the stores."""
        config = Name.CONFIG_FROM_ENV.find()()
        self._suit_embedder(config.embedder)
        return Name.EMBED_SERVICE.find()(config)

    def missed_hits(self, client: Client, search: dict[str, Any]) -> list[dict[str, Any]]:
        """What its own search should have found too."""
        return []

    def add_fact_nodes(self, client: Client, row_ids: Sequence[str]) -> None:
        """For facts that no write of its own stored."""

    def _suit_embedder(self, embedder: Any) -> None:
        """Change the embedder's settings as its client does."""


class Version1(Adapter):
    turn_keys = ("role", "content")
    edits_take_a_query = False  # it would take one for a part of the id
    basic_info_has_an_agent = True
    lite_searches_only_raw_text = False
    has_fact_nodes = False
    graph_columns = {}
    row_defaults = {}

    def missed_hits(self, client: Client, search: dict[str, Any]) -> list[dict[str, Any]]:
        """In lite mode it stores only raw text, and it leaves raw text out of every search."""
        if client.mode != "lite":
            return []

        async def raw_hits() -> Any:
            return await client[ClientName.SEARCH_VECTORS](
                query_embedding=await client[ClientName.EMBED](search["query"]),
                user_ids=search.get("user_ids") or [search["user_id"]],
                agent_ids=search.get("agent_ids"),
                layers=[Name.MEMORY_LAYER.find()(RAW)],
                limit=search.get("limit", 10),
                score_threshold=search.get("min_score", 0.4),
            )

        sessions = search.get("session_ids")
        return [
            {
                "memory_id": node.node_id,
                "content": node.content,
                "score": round(hit["score"], 4),
                "layer": node.layer.value,
                "agent_id": node.agent_id,
                "memory_at": int(node.memory_at.timestamp()) if node.memory_at else None,
            }
            for hit in client.run(raw_hits())
            if (node := hit["node"]) and (not sessions or node.session_id in sessions)
        ]

    def _suit_embedder(self, embedder: Any) -> None:
        if "qwen3-embedding" in embedder.model.lower() or "-for-online" in embedder.model.lower():
            embedder.embedding_dims = 0


class Version2(Adapter):
    turn_keys = ("role", "content", "name")
    edits_take_a_query = True
    basic_info_has_an_agent = False
    lite_searches_only_raw_text = True
    has_fact_nodes = True
    graph_columns = {("Memory", "source"): "STRING DEFAULT 'default'", ("Topic", "embedding"): "DOUBLE[]"}
    row_defaults = {"source": "default"}  # a new fact is weighed only against rows of its own source

    def adapt(self) -> None:
        require(NameOf2)
        NameOf2.IS_UNDIGESTED.wrap(_digested_once)
        NameOf2.PROJECT.wrap(_minding_said_apart)

    def has_graph(self, mode: str) -> bool:
        if mode == "pro":
            return bool(Name.GET_ENV_BOOL.find()("MEMORY_ENABLE_GRAPH", False))
        return super().has_graph(mode)

    def is_undigested(self, row: Row) -> bool:
        told = {name: row.get(name) for name in ("source_raw_memory_id", "session_id")}
        return bool(NameOf2.IS_UNDIGESTED.find()(SimpleNamespace(custom=custom_of(row), **told)))

    def add_fact_nodes(self, client: Client, row_ids: Sequence[str]) -> None:
        """Its own `build_memory_graph` compares every pair of facts; this asks the index for neighbours."""
        rows = client.collection.get(row_ids)
        ids = [row_id for row_id, row in rows.items() if (row["layer"], row["status"]) == (FACT, "active")]
        if not ids:
            return
        facts = client.collection.records(ids).values()
        nearest = client.collection.nearest([fact.vector for fact in facts], _NEIGHBOURS + 1)
        neighbours = {
            fact.row["node_id"]: [
                (other["node_id"], 1 - distance)
                for other, distance in others
                if other["node_id"] != fact.row["node_id"]
                if all(other[key] == fact.row[key] for key in ("user_id", "agent_id", "layer", "status"))
            ]
            for fact, others in zip(facts, nearest, strict=True)
        }
        counts = client.run(
            NameOf2.PROJECT.find()(
                graph_store=client[ClientName.GRAPH_STORE],
                embed_service=client[ClientName.EMBED_SERVICE],
                nodes=client.run(client[ClientName.NODES_BY_ID](list(neighbours))),
                vector_store=client[ClientName.VECTOR_STORE],
                neighbors_by_node=neighbours,
                co_occurs_max_batch=0,  # they were not said together
            )
        )
        if counts["errors"] or counts["nodes"] != len(ids):
            raise FaultError(
                f"the graph took {counts['nodes']} of {len(ids)} facts, with {counts['errors']} errors"
            )


def _digested_once(original: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """2.x never counts a fact that came without a conversation as digested, and pays for it 128 times a night."""

    def is_fresh(fact: Any) -> bool:
        marks = fact.custom or {}
        if marks.get("source_raw_memory_ids") or fact.source_raw_memory_id:
            return original(fact)
        return original(fact) and not (marks.get("s2_evidence_count") or marks.get("s2_reviewed_count"))

    return is_fresh


def _minding_said_apart(original: Callable[..., Any]) -> Callable[..., Any]:
    async def project(*args: Any, **kwargs: Any) -> Any:
        return await original(*args, **kwargs | ({"co_occurs_max_batch": 0} if said_apart.get() else {}))

    return project


@functools.cache
def adapter() -> Adapter:
    """For the Hy-Memory that is loaded. A version that is newer than all of these is tried as the newest."""
    return Version1() if version().startswith("1.") else Version2()
