"""Finds the conversations that a memory was taken from. The bank keeps each as a raw row."""

import re

from .bank import Bank
from .rows import RAW, STATED_AT, Row, custom_of
from .stores.vector_store import Between, OneOf

_LONGEST_WRITE = 600  # seconds from a conversation's row to its facts' rows


def conversations_of(bank: Bank, memory: Row) -> dict[str, Row]:
    if memory["layer"] == RAW:
        return {}
    named = [memory.get("source_raw_memory_id"), *(custom_of(memory).get("source_raw_memory_ids") or ())]
    if ids := [bank.client.row_id(name) for name in dict.fromkeys(named) if name]:
        return bank.collection.get(ids)
    # 1.x names none, and nor does 2.x for an intention or for basic info.
    found: dict[str, Row] = {}
    for candidates in _candidates(bank, memory):
        shared = {key: len(_words(row) & _words(memory)) for key, row in candidates.items()}
        found |= {key: row for key, row in candidates.items() if 0 < shared[key] == max(shared.values())}
    return found


def conversation_with(bank: Bank, memory_id: str) -> dict[str, str | None]:
    memory = next(iter(bank.collection.get([bank.client.row_id(memory_id)]).values()), None)
    found = conversations_of(bank, memory) if memory else {}
    return {"said": "\n".join(row["content"] for row in found.values()) or None}


def _candidates(bank: Bank, memory: Row) -> list[dict[str, Row]]:
    """For each write that made or rewrote the memory, the conversations of its moment."""
    if not (custom_of(memory).get("request_id") or custom_of(memory).get("basic_info_kv")):
        return []  # it was imported, or its owner wrote it
    scope: dict[str, str | OneOf | Between] = {"user_id": memory["user_id"], "layer": RAW}
    if memory["agent_id"]:
        scope |= {"agent_id": memory["agent_id"]}
    if times := {int(memory[key]) for key in ("memory_at", STATED_AT) if memory.get(key)}:
        return [bank.collection.find(scope | {"memory_at": Between(at - 1, at)}) for at in times]
    created = int(memory.get("gmt_created") or 0)  # a stock sidecar may have dated nothing else
    return [bank.collection.find(scope | {"gmt_created": Between(created - _LONGEST_WRITE, created)})]


def _words(row: Row) -> set[str]:
    """Letters beyond ASCII count singly, since Chinese has no spaces."""
    return set(re.findall(r"[a-z0-9]+|\w", row["content"].casefold()))
