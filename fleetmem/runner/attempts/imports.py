"""One attempt at a batch of imported memories, each of which keeps its own date."""

import json
import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .. import moves
from ..activity import Activity, FaultSource, note_fault, setting
from ..bank import Bank
from ..errors import FaultError
from ..hy_memory.client import Reply, ask
from ..hy_memory.names import Name
from ..hy_memory.versions import said_apart
from ..logs import describe
from ..rows import BASIC_INFO, RAW, STATED_AT, Row, Vector, cosine, is_memory, stated_at
from ..stores.vector_store import Between, OneOf, Record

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
    reply: Reply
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
            if form == "moved":
                moves.unpack(self._bank, [memory["carried"] for memory in self._memories], **self._scope)
                return ImportResult((200, {"success": True}), placed=list(range(len(self._memories))))
            if form == "turn":
                return self._extract()
            if form == "verbatim" or self._bank.client.mode == "lite":
                return self._insert()
            return self._reconcile()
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
        vectors = self._bank.client.embed([memory["content"] for memory in self._memories])
        taken = independent(vectors, self._too_new_for_the_batch(vectors))
        facts = [self._memories[position] for position in taken]
        with setting(said_apart, True):
            reply = self._ask("add_extracted", {"contents": [fact["content"] for fact in facts]}, facts)
        made = self._made()
        # The model may have reworded a fact, so each row goes to the fact that it most resembles.
        sources = [
            max(taken, key=lambda position: cosine(vector, vectors[position]))
            for vector in self._bank.client.embed([row["content"] for row in made.values()])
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
        since = {"memory_at": Between(dates[0], max(dates)), "status": "active", **self._scope}
        nearest = self._bank.collection.nearest(vectors, 1, since)
        return [
            position
            for position, date in enumerate(dates)
            for row, distance in nearest[position]
            if 1 - distance >= RIVAL and row["memory_at"] <= date
        ]

    def _insert(self) -> ImportResult:
        client = self._bank.client
        nodes, keys = [], []
        for memory in self._memories:
            chain = self._chain(memory)
            nodes += chain
            keys += [memory["key"]] + [None] * (len(chain) - 1)
        rows = [
            client.row_of(node) | ({IMPORTED: json.dumps([key])} if key else {})
            for node, key in zip(nodes, keys, strict=True)
        ]
        ids, texts = [client.row_id(node.node_id) for node in nodes], [node.content for node in nodes]
        records = map(Record, rows, client.embed(texts), texts)
        self._bank.collection.put(dict(zip(ids, records, strict=True)))
        if self._bank.graph:
            self._bank.adapter.add_fact_nodes(client, ids)
        return ImportResult((200, {"success": True}), placed=list(range(len(self._memories))))

    def _chain(self, memory: Memory) -> list[Any]:
        """Its nodes, newest first."""
        versions = [memory, *memory["history"]]
        ownerless = memory["layer"] == BASIC_INFO and not self._bank.adapter.basic_info_has_an_agent
        scope = self._scope | ({"agent_id": "", "session_id": ""} if ownerless else {"session_id": _SESSION})
        ids = [str(uuid.uuid4()) for _ in versions]
        for position, row in self._imported_earlier(memory, scope["agent_id"]).items():
            ids[position] = row["node_id"]
        raw = memory["form"] == "fact" and self._bank.adapter.lite_searches_only_raw_text
        status = Name.MEMORY_STATUS.find()
        return [
            Name.MEMORY_NODE.find()(
                node_id=ids[n],
                **scope,
                layer=Name.MEMORY_LAYER.find()(RAW if raw else memory["layer"]),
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
        where = {"content": OneOf([content for content, _ in older]), **self._scope, "agent_id": agent_id}
        return {
            older[known]: row
            for row in self._bank.collection.find(where).values()
            if (known := (row["content"], stated_at(row))) in older
        }

    def _ask(self, route: str, request: dict[str, Any], memories: Sequence[Memory]) -> Reply:
        # The model is shown the newest date, so that it holds back no fact as old news. The oldest decides
        # whether a newer fact was overruled; if so the batch is halved, until one fact has its own date for both.
        dates = [memory["at"] for memory in memories]
        self._activity.stated_at = int(min(dates))
        dated = {"memory_at": datetime.fromtimestamp(max(dates)).astimezone().isoformat()}
        reply = ask("POST", f"/api/v1/{route}", self._scope | request | dated)
        self._activity.settle()
        return reply

    def _made(self, *, raw: bool = False) -> dict[str, Row]:
        before = self._activity.before
        return {
            row_id: row
            for row_id, row in self._bank.collection.get(list(before)).items()
            if (raw or is_memory(row)) and row["content"] != (before[row_id] or {}).get("content")
        }

    def _stamp(self, made: dict[str, Row], sources: Sequence[Memory]) -> None:
        stamps = {
            row_id: {
                STATED_AT if self._activity.before[row_id] else "memory_at": int(source["at"]),
                IMPORTED: json.dumps([*json.loads(row.get(IMPORTED) or "[]"), source["key"]]),
            }
            for (row_id, row), source in zip(made.items(), sources, strict=True)
        }
        self._bank.collection.update(stamps)


def _local(epoch: float) -> datetime:
    """Hy-Memory's times are local, with no offset."""
    return datetime.fromtimestamp(epoch).astimezone().replace(tzinfo=None)
