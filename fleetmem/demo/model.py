"""A stand-in for a language model: a few fixed rules that give Hy-Memory the answers it asks for.

"<subject> is <value>." is a fact, "Remind me to ..." an intention and "My name is X." basic information.
Anything else is not worth remembering.
"""

import json
import re
from collections.abc import Iterator
from enum import StrEnum
from typing import Any

from fleetmem.demo.sentences import Fact, parse_fact, split_sentences


class CallStage(StrEnum):
    """What a call to the gateway is for."""

    EXTRACT = "extract"
    RECONCILE = "reconcile"
    DIGEST = "digest"
    SWEEP = "sweep"
    EMBED = "embed"
    OTHER = "other"


_OPENINGS = {
    "You are a Memory Extractor": CallStage.EXTRACT,
    "You are a memory management system": CallStage.RECONCILE,
    "You are a cognitive processing Agent": CallStage.DIGEST,
    "You are a behavioral psychologist": CallStage.SWEEP,
    # Hy-Memory has other prompts for text that it takes for Chinese.
    "你是一个记忆提取系统": CallStage.EXTRACT,
    "你是一个记忆整合系统": CallStage.RECONCILE,
    "你是一个认知加工": CallStage.DIGEST,
}
_NAME = re.compile(r"my name is (.+)\.", re.IGNORECASE)
_NEW_MESSAGES = re.compile(
    r"^## (?:New Messages|新消息)\n(.*)\n---\s+## Memory Date\n", re.DOTALL | re.MULTILINE
)
_CLUSTER = re.compile(r"^\*\*Cluster \d+\*\*.*\n((?:  - .*\n?)+)", re.MULTILINE)
_CLUSTERED_FACT = re.compile(r"^  - \[\w+\] (.*)  \(id=([^,)]+)", re.MULTILINE)
_SWEPT_SCHEMA = re.compile(r"^Input schema:\n(.*)", re.MULTILINE)


def stage_of(prompt: str) -> CallStage:
    """Tell a chat call's stage by its opening words: a stock sidecar sends no other sign."""
    opening = prompt[:80]
    return next((stage for words, stage in _OPENINGS.items() if words in opening), CallStage.OTHER)


def answer(prompt: str) -> str:
    """What the model says to a prompt, which is the text of all a call's messages."""
    match stage_of(prompt):
        case CallStage.EXTRACT:
            return _fenced(extract(_users_new_words(prompt)))
        case CallStage.RECONCILE:
            known = {item["memory_id"]: item["content"] for item in _list_under("Existing memories", prompt)}
            new = [item["content"] for item in _list_under("New memories", prompt)]
            return _fenced(reconcile(known, new))
        case CallStage.DIGEST:
            return _fenced([_schema(_CLUSTERED_FACT.findall(lines)) for lines in _CLUSTER.findall(prompt)])
        case CallStage.SWEEP:
            schema = " ".join(_SWEPT_SCHEMA.findall(prompt))
            return json.dumps({"abstraction_for_embedding": f"Attends to detail: {schema}"})
        case _:
            return "OK"


def count_tokens(text: str) -> int:
    """A token is four characters."""
    return -(-len(text) // 4)


def first_tokens(text: str, count: int) -> str:
    return text[: max(count, 0) * 4]


def extract(words: str) -> dict[str, Any]:
    """The facts, intentions and basic information in what the user said."""
    found: dict[str, Any] = {"memory": [], "intentions": [], "basic_info": {}}
    for sentence in dict.fromkeys(split_sentences(words)):
        if name := _NAME.fullmatch(sentence):
            found["basic_info"]["name"] = name[1]
        elif sentence.casefold().startswith("remind me to "):
            found["intentions"].append(
                {"content": sentence, "tags": ["reminder"], "owner": "user", "valid_until": None}
            )
        elif fact := parse_fact(sentence):
            found["memory"].append({"content": sentence, "tags": [fact.topic], "owner": "user"})
    return found


def reconcile(known: dict[str, str], new: list[str]) -> list[dict[str, Any]]:
    """The operations that bring new statements into the known ones, which are given by id, oldest first."""
    facts = {memory_id: fact for memory_id, text in known.items() if (fact := parse_fact(text))}
    # Of several new values for one subject, the last holds.
    latest = {(fact.subject if (fact := parse_fact(text)) else text): text for text in new}
    return [operation for text in latest.values() for operation in _operations(text, known, facts)]


def _operations(text: str, known: dict[str, str], facts: dict[str, Fact]) -> Iterator[dict[str, Any]]:
    fact = parse_fact(text)
    rivals = [memory_id for memory_id, old in facts.items() if fact and old.subject == fact.subject]
    if text in known.values() or any(facts[memory_id] == fact for memory_id in rivals):
        return
    memory = {"content": text, "owner": "user", "tags": [fact.topic] if fact else []}
    if rivals:
        yield {"op": "SUPERSEDE", "memory_id": rivals[-1], "supersede_reason": "a new value", **memory}
    else:
        yield {"op": "ADD", **memory}


def _schema(cluster: list[tuple[str, str]]) -> dict[str, Any]:
    facts = [fact for text, _ in cluster if (fact := parse_fact(text))]
    topic = min((fact.topic for fact in facts), default="daily")
    subjects = ", ".join(sorted(fact.subject for fact in facts)[:4]) or "many things"
    return {
        "op": "create_schema",
        "content": f"The {topic} routine is to keep close track of {subjects}.",
        "evidence_list": [memory_id for _, memory_id in cluster],
        "tags": [topic],
    }


def _users_new_words(prompt: str) -> str:
    """Hy-Memory passes on a conversation as JSON, and plain text as it is."""
    section = _NEW_MESSAGES.search(prompt)
    text = section[1].strip() if section else ""
    try:
        return "\n".join(message["content"] for message in json.loads(text) if message["role"] == "user")
    except (ValueError, TypeError, KeyError):
        return text


def _list_under(heading: str, prompt: str) -> list[dict[str, Any]]:
    # The last one, since worked examples may come first under the same heading.
    starts = [found.end() for found in re.finditer(rf"(?im)^## .*{heading}.?\s+(?=\[)", prompt)]
    return json.JSONDecoder().raw_decode(prompt, starts[-1])[0] if starts else []


def _fenced(value: object) -> str:
    return f"```json\n{json.dumps(value, ensure_ascii=False)}\n```"
