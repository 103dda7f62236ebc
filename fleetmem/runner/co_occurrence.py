"""Hy-Memory 2.x links every pair of facts in one write as said together. Those of an imported batch were not."""

import functools
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any

from .activity import setting
from .hy_memory import names

_apart = ContextVar("apart", default=False)


def said_apart() -> AbstractContextManager[None]:
    """Inside, the facts of a write are linked only by what they mean."""
    if not names.version().startswith("1."):
        _adapt_projector()
    return setting(_apart, True)


@functools.cache
def _adapt_projector() -> None:
    project = names.find("pipelines._graph.projector:project_memories_to_graph")

    async def project_memories(**arguments: Any) -> Any:
        return await project(**arguments | ({"co_occurs_max_batch": 0} if _apart.get() else {}))

    names.find("pipelines._graph.projector:").project_memories_to_graph = project_memories
