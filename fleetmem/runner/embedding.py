"""Many texts' vectors in few calls, made by Hy-Memory's own service so that they match its searches."""

import math
from collections.abc import Sequence
from typing import Any

from .hy_memory.adaptations import CACHED_VECTORS

Vector = list[float]

BATCH = 32


def cosine(a: Vector, b: Vector) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True)) / (math.hypot(*a) * math.hypot(*b) or 1)


async def embed(service: Any, texts: Sequence[str]) -> list[Vector]:
    if service.get_stats()["cache_size"] > CACHED_VECTORS:
        service.clear_cache()
    vectors: list[Vector] = []
    for start in range(0, len(texts), BATCH):
        vectors += await service.embed_batch(list(texts[start : start + BATCH]))
    return vectors
