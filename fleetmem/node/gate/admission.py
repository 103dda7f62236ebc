"""Decides whether a request may come in, and turns a write into a journal entry."""

import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any, NoReturn

from fleetmem.node.journal.entries import NewWrite
from fleetmem.protocol.spec import CANARY_USER, HostSpec
from fleetmem.protocol.writes import WriteKind

LARGEST_REQUEST = 8 * 2**20
DEEPEST_NESTING = 32
LONGEST_ID = 512
_LONGEST_WAIT = 3600.0
_WORDS_KEPT = 8000
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost\.?|\[::1\])(:\d+)?", re.IGNORECASE)
_TEXT_KEYS = {
    WriteKind.ADD: ("data", "messages", "text"),
    WriteKind.ADD_EXTRACTED: ("contents", "content", "text"),
}


class RefusedError(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def refuse_web_pages(headers: Mapping[str, str]) -> None:
    """A page may post to loopback, or point its own name at it. Browsers cannot hide either."""
    from_a_page = "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none"
    if from_a_page or not _LOOPBACK.fullmatch(headers.get("Host", "localhost")):
        raise RefusedError("requests from web pages, or for a Host other than loopback, are refused", 403)


def parse_body(raw: bytes) -> dict[str, Any]:
    too_deep = RefusedError(f"the JSON is nested more than {DEEPEST_NESTING} deep")
    try:
        body = json.loads(raw.decode("utf-8-sig") or "{}", parse_constant=_not_json)
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise RefusedError("invalid JSON body") from None
    if not isinstance(body, dict):
        raise RefusedError("the body must be a JSON object")
    level: list[Any] = [body]
    for _ in range(DEEPEST_NESTING):
        children = (child for item in level for child in (item.values() if isinstance(item, dict) else item))
        level = [child for child in children if isinstance(child, dict | list)]
    if level:
        raise too_deep
    if re.search(rb"\\u[dD][89a-fA-F]", raw):
        # A client that cuts text by UTF-16 units leaves half an emoji, which no store can hold.
        body = json.loads(json.dumps(body, ensure_ascii=False).encode(errors="replace"))
    return dict(body)


def wait_asked(prefer: str) -> float | None:
    found = re.search(r"(?:^|[,;\s])wait\s*=\s*\"?(\d{1,9}(?:\.\d+)?)", prefer, re.IGNORECASE)
    return min(float(found[1]), _LONGEST_WAIT) if found else None


def admit_add(kind: WriteKind, body: Mapping[str, Any], spec: HostSpec, now: float) -> NewWrite:
    text = next((body[key] for key in _TEXT_KEYS[kind] if body.get(key)), None)
    if text is None:
        raise RefusedError("{}, {}, or {} is required".format(*_TEXT_KEYS[kind]))
    said = _users_words(kind, text)
    user_id, agent_id, session_id = _user(body), identifier(body, "agent_id"), identifier(body, "session_id")
    if not isinstance(body.get("metadata") or {}, dict):
        raise RefusedError("metadata must be an object")
    of_user = [agent.agent_id for agent in spec.agents if agent.user_id == user_id]
    if agent_id is None and len(of_user) == 1:
        agent_id = of_user[0]
    given = {
        "user_id": user_id,
        "agent_id": agent_id,
        "session_id": session_id,
        "metadata": body.get("metadata"),
    }
    return NewWrite(
        kind=kind,
        body={_TEXT_KEYS[kind][0]: text, "memory_at": _made_at(body, now)}
        | {k: v for k, v in given.items() if v},
        user_id=user_id,
        agent_id=agent_id,
        session_id=session_id,
        said=said[:_WORDS_KEPT],
        undeclared=agent_id not in of_user and user_id != CANARY_USER,
    )


def admit_edit(kind: WriteKind, memory_id: str, body: Mapping[str, Any]) -> NewWrite:
    content = body.get("content")
    if kind is WriteKind.UPDATE and not (isinstance(content, str) and content):
        raise RefusedError("content is required")
    kept = {key: body[key] for key in ("content", "kind", "variant", "task") if body.get(key)}
    return NewWrite(kind=kind, body=kept, memory_id=identifier({"memory_id": memory_id}, "memory_id"))


def admit_delete_all(body: Mapping[str, Any]) -> NewWrite:
    user_id = _user(body)
    # Hy-Memory ignores the singular keys here, and would erase all of the user's agents.
    scope = {key: found for key in ("agent_ids", "session_ids") if (found := identifiers(body, key))}
    agents = scope.get("agent_ids", [])
    agent_id = agents[0] if len(agents) == 1 else None
    return NewWrite(
        kind=WriteKind.DELETE_ALL, body={"user_id": user_id, **scope}, user_id=user_id, agent_id=agent_id
    )


def admit_search(body: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(body.get("query"), str) or not body["query"]:
        raise RefusedError("query is required")
    scope = {
        key: found for key in ("user_ids", "agent_ids", "session_ids") if (found := identifiers(body, key))
    }
    if "user_ids" not in scope:
        raise RefusedError("user_id or user_ids is required")
    # A client names its session on every call, and still wants to recall the earlier ones.
    if not body.get("session_ids"):
        scope.pop("session_ids", None)
    return {**body, **scope}


def identifier(body: Mapping[str, Any], key: str) -> str | None:
    value = body.get(key)
    if value in (None, ""):
        return None
    if not isinstance(value, str) or len(value) > LONGEST_ID or not value.isprintable():
        raise RefusedError(f"{key} must be printable text of at most {LONGEST_ID} characters")
    return value


def identifiers(body: Mapping[str, Any], key: str) -> list[str]:
    """A plural key's values, or its singular's."""
    values = body.get(key) or [body.get(key.removesuffix("s"))]
    listed = values if isinstance(values, list) else [values]
    return [found for value in listed if (found := identifier({key: value}, key))]


def _user(body: Mapping[str, Any]) -> str:
    user_id = identifier(body, "user_id")
    if user_id is None:
        raise RefusedError("user_id is required")
    return user_id


def _users_words(kind: WriteKind, text: Any) -> str:
    items = text if isinstance(text, list) else [text]
    if isinstance(text, str) or (
        kind is WriteKind.ADD_EXTRACTED and all(isinstance(item, str) for item in items)
    ):
        return "\n".join(items)
    if kind is WriteKind.ADD and isinstance(text, list) and all(isinstance(item, dict) for item in items):
        return "\n".join(
            _text_of(message.get("content")) for message in items if message.get("role") == "user"
        )
    raise RefusedError(
        f"the text must be a string, or a list of {'messages' if kind is WriteKind.ADD else 'strings'}"
    )


def _text_of(content: Any) -> str:
    parts = (
        [part.get("text") for part in content if isinstance(part, dict)]
        if isinstance(content, list)
        else [content]
    )
    return "\n".join(part for part in parts if isinstance(part, str))


def _made_at(body: Mapping[str, Any], now: float) -> str:
    """Fixed here, so that a write delivered late keeps its own time."""
    if not body.get("memory_at"):
        return datetime.fromtimestamp(now, UTC).isoformat()
    try:
        return datetime.fromisoformat(body["memory_at"]).astimezone(UTC).isoformat()
    except (TypeError, ValueError, OverflowError):
        raise RefusedError("memory_at must be an ISO 8601 time") from None


def _not_json(constant: str) -> NoReturn:
    raise ValueError(constant)
