"""Finds a search's words in the writes that are still queued."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from fleetmem.node.words import words

MOST_HITS = 2
LONGEST_HIT = 200
_SENTENCE = re.compile(r"[^\n]+?(?:[.!?](?=\s|$)|[。\uff01\uff1f]|$)", re.MULTILINE)


@dataclass(frozen=True)
class Waiting:
    write_id: str
    agent_id: str
    received_at: float
    said: str


def pending_hits(query: str, writes: Iterable[Waiting]) -> list[dict[str, Any]]:
    """The sentences that share the most words with the query; the newer write wins a tie."""
    wanted = _terms(query)
    best: dict[str, tuple[int, float, Waiting]] = {}
    for write in writes:
        for passage in _passages(write.said):
            shared = len(wanted & _terms(passage))
            if shared and passage != query.strip():  # the question itself is no answer
                best.setdefault(passage, (shared, write.received_at, write))
    ranked = sorted(best.items(), key=lambda item: item[1][:2], reverse=True)
    return [
        {
            "memory_id": "",
            "request_id": write.write_id,
            "content": passage,
            "pending": True,
            "layer": "pending",
            "score": round(shared / len(wanted), 3),
            "agent_id": write.agent_id,
            "memory_at": int(received_at),
        }
        for passage, (shared, received_at, write) in ranked[:MOST_HITS]
    ]


def _passages(text: str) -> Iterator[str]:
    for sentence in map(str.strip, _SENTENCE.findall(text)):
        yield from (sentence[start : start + LONGEST_HIT] for start in range(0, len(sentence), LONGEST_HIT))


def _terms(text: str) -> set[str]:
    return {word.removesuffix("s") if len(word) > 3 else word for word in words(text)}
