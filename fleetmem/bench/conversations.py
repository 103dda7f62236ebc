"""Conversations to benchmark on, read from JSON or JSON Lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fleetmem.errors import BadInputError
from fleetmem.host.saved_text import decoded
from fleetmem.inventory.times import parse_time
from fleetmem.protocol import plain_json

_TEXT_KEYS = ("data", "text", "messages")  # those of Hy-Memory's own `add`
_SHAPE = 'Write {"messages": [{"role": "user", "content": "..."}]} or {"text": "..."}.'
_USUAL_KEYS = {key.replace("_", ""): key for key in (*_TEXT_KEYS, "memory_at", "role", "content")}
_SPACE = re.compile(r"[\s\ufeff]*")  # files joined by `cat` keep their byte order marks


@dataclass(frozen=True)
class Conversation:
    data: str | list[dict[str, Any]] = field(repr=False)
    memory_at: str | None = None

    @classmethod
    def of(cls, body: Any) -> "Conversation":
        """From the body of a write. Raises ValueError, with the remedy."""
        body = _as_usual(body)
        given = [body[key] for key in _TEXT_KEYS if key in body] if isinstance(body, dict) else []
        given = [list(map(_as_usual, data)) if isinstance(data, list) else data for data in given]
        if len(given) != 1 or not _is_talk(given[0]):
            raise ValueError(f"this is not a conversation. {_SHAPE}")
        if plain_json.is_too_deep(body) or not plain_json.is_plain(given[0]):
            raise ValueError("this holds NaN, half of a character or deep nesting. Remove it.")
        memory_at = body.get("memory_at")
        try:
            return cls(given[0], None if memory_at is None else _in_utc(memory_at))
        except (ValueError, OverflowError):
            raise ValueError(
                "memory_at is not an ISO 8601 time. Write it like 2026-03-01T09:00:00Z."
            ) from None


def _as_usual(value: Any) -> Any:
    """`memoryAt` is `memory_at`, and `User` is `user`: Hy-Memory would pass over either in silence."""
    if not isinstance(value, dict):
        return value
    keys: list[str] = [_USUAL_KEYS.get(re.sub(r"[\W_]", "", key.lower())) or key for key in value]
    usual = _without_repeats(list(zip(keys, value.values(), strict=True)))
    if isinstance(role := usual.get("role"), str):
        usual["role"] = role.strip().lower()
    return usual


def _in_utc(time: object) -> str:
    """As the gate journals it, so that the prompt names the same day as in a real write."""
    if not isinstance(time, str) or (at := parse_time(time, None)) is None:
        raise ValueError
    return datetime.fromtimestamp(at, UTC).isoformat()


def _is_talk(data: Any) -> bool:
    if isinstance(data, list):
        turns = all(isinstance(turn, dict) and isinstance(turn.get("role"), str) for turn in data)
        return turns and any(turn.get("content") for turn in data)
    return isinstance(data, str) and bool(data.strip())


def read_conversations(path: Path) -> list[Conversation]:
    conversations = []
    for place, body in _bodies(path):
        try:
            conversations.append(Conversation.of(body))
        except ValueError as error:
            raise BadInputError(f"{place}: {error}") from None
    if not conversations:
        raise BadInputError(f"{path}: there is no conversation in it. {_SHAPE}")
    return conversations


def _bodies(path: Path) -> Iterator[tuple[str, Any]]:
    try:
        content = path.read_bytes()
        text = decoded(content)
    except OSError as error:
        raise BadInputError(f"{path}: {error.strerror}. Check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise BadInputError(f"{path}: the file is not UTF-8. Save it as UTF-8.") from None
    decoder, end, counted, line = json.JSONDecoder(object_pairs_hook=_without_repeats), 0, 0, 1
    while (space := _SPACE.match(text, end)) and (start := space.end()) < len(text):
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise BadInputError(f"{path}:{error.lineno}: not valid JSON ({error.msg}). {_SHAPE}") from None
        except (ValueError, RecursionError) as error:
            raise BadInputError(f"{path}:{line}: {error}") from None
        if isinstance(value, list):
            yield from ((f"{path}:{line}: item {n}", item) for n, item in enumerate(value, start=1))
        else:
            yield f"{path}:{line}", value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice in one object. Remove one.")
    return found
