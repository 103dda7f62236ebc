"""Between the runner's flat rows and the payloads that Hy-Memory keeps in Qdrant and FAISS, which are JSON."""

import json
from collections.abc import Mapping
from typing import Any

from ...rows import Row, Vector
from ..vector_store import Record

_NESTED = {
    "custom",
    "evidence_chain",
    "linked_memory_ids",
    "meta_tags",
    "superseded_by",
    "supersedes",
    "tags",
}


def payload_of(row: Row) -> dict[str, Any]:
    return {
        key: None if value == "" else json.loads(value) if key in _NESTED else value
        for key, value in row.items()
    }


def record_of(payload: Mapping[str, Any], vector: Vector) -> Record:
    row = {
        key: ""
        if value is None
        else json.dumps(value, ensure_ascii=False)
        if _is_nested(key, value)
        else value
        for key, value in payload.items()
    }
    return Record(row, vector, str(row.get("content", "")))


def _is_nested(key: str, value: object) -> bool:
    return key in _NESTED or isinstance(value, list | dict)
