"""Hy-Memory's own client, HTTP handler and embedding service, as the runner calls them."""

import functools
import inspect
import io
import json
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..rows import Row, Vector
from ..stores.vector_store import VectorStore
from .names import ClientName, Name, adopt_vector_store, digest_method

Reply = tuple[int, Any]  # status and JSON body
T = TypeVar("T")

_CACHED_VECTORS = 500  # Hy-Memory would keep 10,000, over a gigabyte at 4,096 dimensions
_BATCH = 32


def ask(method: str, path: str, body: dict[str, Any] | None = None) -> Reply:
    """Put a request to Hy-Memory's HTTP handler, with no socket in between."""
    handler_class = Name.HANDLER.find()
    handler = handler_class.__new__(handler_class)  # its constructor would serve a connection
    request, reply, statuses = json.dumps(body or {}).encode(), io.BytesIO(), list[int]()
    handler.path = path
    handler.headers = {"Content-Length": str(len(request))}
    handler.rfile, handler.wfile = io.BytesIO(request), reply
    handler.send_response = statuses.append
    handler.send_header = handler.end_headers = lambda *_: None
    getattr(handler, f"do_{method}")()
    return statuses[0], json.loads(reply.getvalue())


def trim_cache(service: Any) -> None:
    if service.get_stats()["cache_size"] > _CACHED_VECTORS:
        service.clear_cache()


async def embed(service: Any, texts: Sequence[str]) -> list[Vector]:
    """Many texts' vectors in few calls, made by Hy-Memory's own service so that they match its searches."""
    trim_cache(service)
    vectors: list[Vector] = []
    for start in range(0, len(texts), _BATCH):
        vectors += await service.embed_batch(list(texts[start : start + _BATCH]))
    return vectors


class Client:
    """Making one opens the stores."""

    def __init__(self, store: type[VectorStore], intentions: int) -> None:
        self._client = client = Name.GET_CLIENT.find()()
        for name in ClientName:
            name.of(client)
        self.store, self.collection, self._to_row = adopt_vector_store(client, store)
        self.mode: str = self[ClientName.MODE]
        self.has_graph = self[ClientName.GRAPH_STORE] is not None
        # The stock server has no way to ask for intentions.
        client.search = functools.partial(client.search, intention_limit=intentions)

    def __getitem__(self, name: ClientName) -> Any:
        return name.of(self._client)

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        """In the loop that Hy-Memory's stores and services belong to."""
        result: T = self[ClientName.RUN](work)
        return result

    def embed(self, texts: Sequence[str], *, cached: bool = True) -> list[Vector]:
        service = self[ClientName.EMBED_SERVICE]
        if not cached:
            service.clear_cache()
        return self.run(embed(service, texts))

    def new_extractor(self) -> Any:
        return Name.MEM_AGENT.find()(self[ClientName.CONFIG]).extractor

    async def digest_round(self, user_id: str, agent_id: str) -> dict[str, Any]:
        # Unwrapped, it runs in the caller's loop, and its clustering does not block the one that searches use.
        result: dict[str, Any] = await inspect.unwrap(digest_method())(self._client, user_id, agent_id)
        return result

    def row_id(self, memory_id: str) -> str:
        return str(self[ClientName.ROW_ID](memory_id))

    def row_of(self, node: Any) -> Row:
        return self._to_row(self[ClientName.NODE_TO_PAYLOAD](node))

    def facts(self) -> dict[str, Any]:
        return {
            "mode": self.mode,
            "llm_model": self[ClientName.LLM_MODEL],
            "embedder_model": self[ClientName.EMBEDDER_MODEL],
            "dims": self[ClientName.DIMS],
            "collection": self.collection.name,
            "data_dir": str(Path(self[ClientName.VECTORS_FOLDER]).parents[1]),
        }

    def close(self) -> None:
        self._client.close()
