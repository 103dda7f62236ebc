"""Reads a search's reply as the stored memories that it recalled, and tells whether one says a phrase."""

import re
import unicodedata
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


_STRAIGHTENED = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2011\u2013", "''\"\"---")
# Kana, Han and Thai have no spaces, and Hangul joins particles to words, so a word may end anywhere.
_LETTER = "[^\\W\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f\uac00-\ud7af]"


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_STRAIGHTENED).split())


def says(text: str, phrase: str) -> bool:
    """In whole words and whole numbers: `port 22` is not in `port 2222`, nor `3` in `3.11`."""
    phrase = folded(phrase).rstrip(".,;!? ")  # or `never: Volvo.` would pass on "the Volvo is red"
    pattern = re.escape(phrase)
    if re.match(_LETTER, phrase):
        pattern = f"(?<!{_LETTER})" + (r"(?<!\d\.)" if phrase[0].isdigit() else "") + pattern
    if re.match(_LETTER, phrase[-1:]):
        pattern += f"(?!{_LETTER})" + (r"(?!\.\d)" if phrase[-1].isdigit() else "")
    return re.search(pattern, folded(text)) is not None
