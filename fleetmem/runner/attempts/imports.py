"""One attempt at a batch of imported memories, each of which keeps its own date."""

import json
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from ..activity import Activity, FaultSource, note_fault
from ..bank import Bank
from ..co_occurrence import said_apart
from ..embedding import Vector, cosine, embed
from ..errors import FaultError
from ..hy_memory import client as stock
from ..hy_memory import names
from ..logs import describe
from ..projection import has_fact_nodes, project
from ..stores.chroma_watch import read_rows
from . import effects
from .effects import BASIC_INFO, RAW, STATED_AT, Row

Memory = dict[str, Any]

IMPORTED = "fleetmem_imported"  # the keys of the imported memories that a row came from
# The reconciler is shown twenty stored facts, however many new ones it gets.
MOST_AT_ONCE = 8
# Facts less alike than this do not bear on each other. Hy-Memory itself asks for more before it compares two.
ALIKE = 0.5
# One this alike may well replace the other. Only speed depends on it.
RIVAL = 0.85
_SESSION = "default_session"


@dataclass
class ImportResult:
    reply: stock.Reply
    placed: list[int] = field(default_factory=list)  # by position in the batch: those that became a row
    put_off: list[int] = field(default_factory=list)  # those left for a later attempt


def independent(vectors: Sequence[Vector], waiting: Collection[int] = ()) -> list[int]:
    """The first facts that resemble no earlier one, so that one call weighs them as calls in turn would.

    Hy-Memory compares new facts with stored ones only: of two rivals sent together it keeps both, or the older.
    """
    taken: list[int] = []
    for position, vector in enumerate(vectors):
        has_turn = len(taken) < MOST_AT_ONCE and position not in waiting
        if has_turn and all(cosine(vector, other) < ALIKE for other in vectors[:position]):
            taken.append(position)
    return taken


class BatchImport:
    def __init__(self, bank: Bank, body: dict[str, Any], activity: Activity) -> None:
        self._bank = bank
        self._activity = activity
        self._scope = {key: body[key] for key in ("user_id", "agent_id")}
        # `writes retry --as-new` dates the whole write anew.
        redated = {"at": datetime.fromisoformat(body["memory_at"]).timestamp()} if "memory_at" in body else {}
        self._memories: list[Memory] = [memory | redated for memory in body["memories"]]

    def run(self) -> ImportResult:
        form = self._memories[0]["form"]
        try:
            if form == "turn":
                return self._extract()
            return (
                self._insert()
                if form == "verbatim" or self._bank.client.mode == "lite"
                else self._reconcile()
            )
        except Exception as error:  # noqa: BLE001 - the node undoes an attempt that has a fault
            why = str(error) if isinstance(error, FaultError) else describe(error)
            note_fault(FaultSource.SDK, f"the import failed ({why})")
            return ImportResult((500, {"success": False}))

    def _extract(self) -> ImportResult:
        [turn] = self._memories
        messages = [{"role": turn["owner"] or "user", "content": turn["content"]}]
        reply = self._ask("add", {"messages": messages}, [turn])
        lite = self._bank.client.mode == "lite"
        made = self._made(raw=lite)
        self._stamp(made, [turn] * len(made))
        return ImportResult(reply, placed=[0] if made else [])

    def _reconcile(self) -> ImportResult:
        vectors = self._embed([memory["content"] for memory in self._memories])
        taken = independent(vectors, self._too_new_for_the_batch(vectors))
        facts = [self._memories[position] for position in taken]
        with said_apart():
            reply = self._ask("add_extracted", {"contents": [fact["content"] for fact in facts]}, facts)
        made = self._made()
        # The model may have reworded a fact, so each row goes to the fact that it most resembles.
        sources = [
            max(taken, key=lambda position: cosine(vector, vectors[position]))
            for vector in self._embed([row["content"] for row in made.values()])
        ]
        self._stamp(made, [self._memories[position] for position in sources])
        return ImportResult(reply, sorted(set(sources)), [n for n in range(len(vectors)) if n not in taken])

    def _too_new_for_the_batch(self, vectors: list[Vector]) -> list[int]:
        """Those with a stored rival that is older than they are, but newer than the batch's first fact.

        To replace it would look like overruling a newer fact (see `_ask`), and the attempt would be undone.
        """
        dates = [int(memory["at"]) for memory in self._memories]
        if max(dates) == dates[0]:
            return []
        since = [{"memory_at": {"$gt": dates[0]}}, {"memory_at": {"$lte": max(dates)}}, {"status": "active"}]
        nearest = self._bank.collection.query(
            query_embeddings=vectors,
            n_results=1,
            where={"$and": [*since, *({key: value} for key, value in self._scope.items())]},
            include=["distances", "metadatas"],
        )
        return [
            position
            for position, date in enumerate(dates)
            for distance, row in zip(
                nearest["distances"][position], nearest["metadatas"][position], strict=True
            )
            if 1 - distance >= RIVAL and row["memory_at"] <= date
        ]

    def _insert(self) -> ImportResult:
        store, collection = self._bank.client._vector_store, self._bank.collection
        nodes, keys = [], []
        for memory in self._memories:
            chain = self._chain(memory)
            nodes += chain
            keys += [memory["key"]] + [None] * (len(chain) - 1)
        rows = [
            store._payload_to_chroma_metadata(store._node_to_payload(node))
            | ({IMPORTED: json.dumps([key])} if key else {})
            for node, key in zip(nodes, keys, strict=True)
        ]
        ids, texts = [self._bank.row_id(node.node_id) for node in nodes], [node.content for node in nodes]
        collection.upsert(ids=ids, embeddings=self._embed(texts), metadatas=rows, documents=texts)
        if has_fact_nodes(self._bank):
            project(self._bank, ids)
        return ImportResult((200, {"success": True}), placed=list(range(len(self._memories))))

    def _chain(self, memory: Memory) -> list[Any]:
        """Its nodes, newest first."""
        versions = [memory, *memory["history"]]
        ownerless = memory["layer"] == BASIC_INFO and not self._bank.version.startswith("1.")
        scope = self._scope | ({"agent_id": "", "session_id": ""} if ownerless else {"session_id": _SESSION})
        ids = [str(uuid.uuid4()) for _ in versions]
        for position, row in self._imported_earlier(memory, scope["agent_id"]).items():
            ids[position] = row["node_id"]
        # In lite mode, 2.x searches raw text only.
        raw = memory["form"] == "fact" and not self._bank.version.startswith("1.")
        status = names.find("models.memory:MemoryStatus")
        return [
            names.find("models.memory:MemoryNode")(
                node_id=ids[n],
                **scope,
                layer=names.find("models.memory:MemoryLayer")(RAW if raw else memory["layer"]),
                content=version["content"],
                tags=list(version["tags"]),
                custom={"basic_info_kv": version["fields"]} if version["fields"] else {},
                owner=memory["owner"],
                memory_at=_local(version["at"]),
                gmt_created=_local(version["at"]),
                valid_until=memory["valid_until"] and _local(memory["valid_until"]),
                status=status.SUPERSEDED if n else status.ACTIVE,
                is_latest=not n,
                supersedes=ids[n + 1 : n + 2] or None,
                superseded_by=[ids[n - 1]] if n else None,
            )
            for n, version in enumerate(versions)
        ]

    def _imported_earlier(self, memory: Memory, agent_id: str) -> dict[int, Row]:
        """A chain that has grown since an earlier export takes over its stored values, and doubles none."""
        older = {(v["content"], int(v["at"])): n for n, v in enumerate(memory["history"], start=1)}
        if not older:
            return {}
        texts = {"content": {"$in": [content for content, _ in older]}}
        where = {"$and": [texts, {"user_id": self._scope["user_id"]}, {"agent_id": agent_id}]}
        return {
            older[known]: row
            for row in read_rows(self._bank.collection, where=where).values()
            if (known := (row["content"], effects.stated_at(row))) in older
        }

    def _ask(self, route: str, request: dict[str, Any], memories: Sequence[Memory]) -> stock.Reply:
        # The model is shown the newest date, so that it holds back no fact as old news. The oldest decides
        # whether a newer fact was overruled; if so the batch is halved, until one fact has its own date for both.
        dates = [memory["at"] for memory in memories]
        self._activity.stated_at = int(min(dates))
        dated = {"memory_at": datetime.fromtimestamp(max(dates)).astimezone().isoformat()}
        reply = stock.ask("POST", f"/api/v1/{route}", self._scope | request | dated)
        self._activity.settle()
        return reply

    def _embed(self, texts: Sequence[str]) -> list[Vector]:
        client = self._bank.client
        return list(client._loop_thread.run(embed(client._embed_service, texts)))

    def _made(self, *, raw: bool = False) -> dict[str, Row]:
        before = self._activity.before
        return {
            row_id: row
            for row_id, row in read_rows(self._bank.collection, ids=list(before)).items()
            if (raw or effects.is_memory(row)) and row["content"] != (before[row_id] or {}).get("content")
        }

    def _stamp(self, made: dict[str, Row], sources: Sequence[Memory]) -> None:
        stamps = [
            {
                STATED_AT if self._activity.before[row_id] else "memory_at": int(source["at"]),
                IMPORTED: json.dumps([*json.loads(row.get(IMPORTED) or "[]"), source["key"]]),
            }
            for (row_id, row), source in zip(made.items(), sources, strict=True)
        ]
        if stamps:
            self._bank.collection.update(ids=list(made), metadatas=stamps)


def _local(epoch: float) -> datetime:
    """Hy-Memory's times are local, with no offset."""
    return datetime.fromtimestamp(epoch).astimezone().replace(tzinfo=None)
