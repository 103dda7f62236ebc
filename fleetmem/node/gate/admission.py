"""Decides whether a request may come in, and turns a write into a journal entry."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Annotated, Any

from pydantic import AfterValidator, ValidationError

from fleetmem.node.journal.entries import NewWrite
from fleetmem.protocol import plain_json
from fleetmem.protocol.memories import LONGEST_MEMORY
from fleetmem.protocol.spec import CANARY_USER, HostSpec
from fleetmem.protocol.wire import Wire
from fleetmem.protocol.writes import WriteKind

LARGEST_REQUEST = 8 * 2**20
LONGEST_ID = 512
_LONGEST_WAIT = 3600.0
WORDS_KEPT = 8000
_MOST_ERASED_SCOPES = 1000
_FURTHEST_AHEAD = 366 * 86400
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost\.?|\[::1\])(:\d+)?", re.IGNORECASE)
_TEXT_KEYS = {
    WriteKind.ADD: ("data", "messages", "text"),
    WriteKind.ADD_EXTRACTED: ("contents", "content", "text"),
}
_MOST_HITS = 10_000  # Chroma makes room for all that are asked for: millions keep the runner busy for minutes
_Hits = Annotated[int, AfterValidator(lambda count: min(count, _MOST_HITS))]


class ListingOptions(Wire):
    limit: int | None = None
    offset: int | None = None
    order: str | None = None


class SearchOptions(Wire):
    limit: _Hits | None = None
    schema_limit: _Hits | None = None
    profile_limit: _Hits | None = None
    min_score: float | None = None
    schema_min_score: float | None = None
    profile_min_score: float | None = None
    reader: str | None = None


@dataclass(frozen=True)
class Naming:
    """Of a memory that is to be corrected or forgotten: by its id, or else by its words."""

    user_id: str
    agent_id: str
    memory_id: str | None
    words: str = field(repr=False)
    content: str = field(repr=False)  # the correction


class RefusedError(Exception):
    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


def refuse_web_pages(headers: Mapping[str, str], *, any_host: bool = False) -> None:
    """A page may post to loopback, or point its own name at it. Browsers cannot hide either.

    Where every request needs a token, the name by which the host was reached does not matter.
    """
    from_a_page = "Origin" in headers or headers.get("Sec-Fetch-Site", "none") != "none"
    if from_a_page or not (any_host or _LOOPBACK.fullmatch(headers.get("Host", "localhost"))):
        raise RefusedError("requests from web pages, or for a Host other than loopback, are refused", 403)


def parse_body(raw: bytes) -> dict[str, Any]:
    too_deep = RefusedError(f"the JSON is nested more than {plain_json.DEEPEST_NESTING} deep")
    try:
        body = plain_json.loads(raw.decode("utf-8-sig") or "{}")
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise RefusedError("invalid JSON body") from None
    if not isinstance(body, dict):
        raise RefusedError("the body must be a JSON object")
    if plain_json.is_too_deep(body):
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
    if kind is WriteKind.ADD_EXTRACTED and not said.strip():
        raise RefusedError("a fact that is not blank is required")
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
        said=said[:WORDS_KEPT],
        undeclared=agent_id not in of_user and user_id != CANARY_USER,
    )


def admit_edit(kind: WriteKind, memory_id: str, body: Mapping[str, Any]) -> NewWrite:
    content = body.get("content")
    if kind is WriteKind.UPDATE and not (isinstance(content, str) and content):
        raise RefusedError("content is required")
    kept = {key: body[key] for key in ("content", "kind", "variant", "task") if body.get(key)}
    return NewWrite(kind=kind, body=kept, memory_id=identifier({"memory_id": memory_id}, "memory_id"))


def admit_naming(body: Mapping[str, Any], *, corrects: bool) -> Naming:
    def text(key: str) -> str:
        value = body.get(key)
        if not (isinstance(value, str) and 0 < len(value.strip()) <= LONGEST_MEMORY):
            raise RefusedError(f"{key} is required, as text of at most {LONGEST_MEMORY} characters")
        return value.strip()

    user_id, agent_id, memory_id = _user(body), identifier(body, "agent_id"), identifier(body, "memory_id")
    if agent_id is None:
        raise RefusedError("agent_id is required")
    return Naming(
        user_id, agent_id, memory_id, "" if memory_id else text("memory"), text("content") if corrects else ""
    )


def admit_delete_all(body: Mapping[str, Any]) -> NewWrite:
    user_id = _user(body)
    # Hy-Memory ignores the singular keys here, and would erase all of the user's agents.
    scope = {key: found for key in ("agent_ids", "session_ids") if (found := identifiers(body, key))}
    for key in ("agent_ids", "session_ids"):
        if key not in scope and body.get(key) not in (None, []):
            raise RefusedError(f"{key} holds no id. To erase all, leave it out")
    agents = scope.get("agent_ids", [])
    if max(len(agents), 1) * len(scope.get("session_ids", [""])) > _MOST_ERASED_SCOPES:
        raise RefusedError(f"name at most {_MOST_ERASED_SCOPES} pairs of an agent and a session at a time")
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
    rest = dict(body)
    for key in ("agent_ids", "session_ids"):
        if rest.pop(key, None):  # if it holds only blanks, it still narrows the search
            scope.setdefault(key, [""])
    return _with_typed_options(rest, SearchOptions) | scope


def admit_listing(body: Mapping[str, Any]) -> dict[str, Any]:
    for key in ("user_id", "agent_id"):
        identifier(body, key)
    return _with_typed_options(body, ListingOptions)


def admit_metrics(query: Mapping[str, str]) -> None:
    if not re.fullmatch(r"-?[0-9]{0,8}", query.get("minutes", "")):
        raise RefusedError("minutes must be a whole number of at most 8 digits")


def _with_typed_options(body: Mapping[str, Any], options: type[Wire]) -> dict[str, Any]:
    """Hy-Memory fails on an option of the wrong type, which would look like an outage.

    A null is left out, so that the default holds.
    """
    given = {key: value for key, value in body.items() if value is not None}
    try:
        return given | options.model_validate(given).model_dump(exclude_unset=True)
    except ValidationError as error:
        problem = error.errors()[0]
        raise RefusedError(f"{problem['loc'][0]}: {problem['msg']}") from None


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
    parts = [content]
    if isinstance(content, list):
        parts = [part.get("text") for part in content if isinstance(part, dict)]
    return "\n".join(part for part in parts if isinstance(part, str))


def _made_at(body: Mapping[str, Any], now: float) -> str:
    """Fixed here, so that a write delivered late keeps its own time."""
    if not body.get("memory_at"):
        return datetime.fromtimestamp(now, UTC).isoformat()
    try:
        made_at = datetime.fromisoformat(body["memory_at"]).astimezone(UTC)
    except (TypeError, ValueError, OverflowError):
        raise RefusedError("memory_at must be an ISO 8601 time") from None
    # Hy-Memory stores the year 1, and then fails every listing. A fact from the future overrules all corrections.
    if made_at.year < 1000 or made_at.timestamp() > now + _FURTHEST_AHEAD:
        raise RefusedError(
            "memory_at is before the year 1000, or over a year ahead. Without it, the time is now"
        )
    return made_at.isoformat()
