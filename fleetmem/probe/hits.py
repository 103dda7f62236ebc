"""Reads a search's reply as the stored memories that it recalled."""

import re
from dataclasses import dataclass
from typing import Any

_GROUPS = ("profile", "schema", "proactive", "normal")  # the order in which an agent is shown them
_HEADING = r"(?:Related memories|Matched memories|Memory timeline):$"
_LABEL = re.compile(rf"^ *(?:- )?(?:(?:Memory|Current|Episode): |{_HEADING})", re.MULTILINE)
_DATE = re.compile(r"^ *When: .*", re.MULTILINE)
# A history ends at the next label, since a value in it may have several lines.
_HISTORY = re.compile(rf"^ +History:$.*?(?={_LABEL.pattern}|\Z)", re.MULTILINE | re.DOTALL)


@dataclass(frozen=True)
class Hit:
    values: tuple[str, ...]  # oldest first

    @property
    def current(self) -> str:
        return self.values[-1]


@dataclass(frozen=True)
class Recalled:
    hits: tuple[Hit, ...]
    pending: tuple[str, ...] = ()  # the words of writes that are still queued


@dataclass(frozen=True)
class NoAnswer:
    reason: str


def read_reply(reply: Any) -> Recalled | NoAnswer:
    try:
        if reply.get("degraded"):
            return NoAnswer(f"the search was degraded: {reply.get('degraded_reason')}")
        found = [hit for group in _GROUPS for hit in reply["memories"].get(group) or ()]
        # The gate repeats 2.x's schemas under `profile`.
        stored = {hit["memory_id"]: Hit(_values(hit)) for hit in found if not hit.get("pending")}
        pending = tuple(str(hit["content"]) for hit in found if hit.get("pending"))
    except (AttributeError, KeyError, TypeError):
        return NoAnswer("the reply is not that of a Hy-Memory search")
    if not stored and "rewrite" not in reply:  # the stock server's only sign of a dead embedder
        return NoAnswer("the search failed inside Hy-Memory, as it does when the embedder is down")
    return Recalled(tuple(stored.values()), pending)


def _values(hit: dict[str, Any]) -> tuple[str, ...]:
    content, chain = hit["content"], hit.get("evolution_chain")
    values = [str(link["content"]) for link in reversed(chain or ())]
    if not values or re.match(_HEADING, content, re.MULTILINE):  # 2.x can bundle memories into one hit
        values[-1:] = [_undecorated(content)]
    return tuple(values)


def _undecorated(content: str) -> str:
    """2.x adds labels, dates and superseded values to a hit's text."""
    if not _LABEL.match(content):
        return content
    bare = _LABEL.sub("", _DATE.sub("", _HISTORY.sub("", content)))
    return "\n".join(filter(None, bare.splitlines()))
