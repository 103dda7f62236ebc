"""Finds the texts in a write's body, and puts a mark in the place of each secret. Pure."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from fleetmem.host.erase.needle import is_distinctive
from fleetmem.node.journal.entries import TEXT_KEYS

REDACTED = "[redacted]"
_SHORTEST_SECRET = 8  # a shorter one may be an ordinary word
_IN_URL = re.compile(r"://[^\s:/@?#]{0,256}:([^\s/@?#]{1,256})@")
_OF_AN_IMPORT = ("key", "form", "layer", "carried")  # `carried` is a memory that comes from another bank


def with_texts(body: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    def walk(value: Any, skipped: Sequence[str]) -> Any:
        if isinstance(value, dict):
            return {key: inner if key in skipped else walk(inner, skipped) for key, inner in value.items()}
        if isinstance(value, list):
            return [walk(inner, skipped) for inner in value]
        return change(value) if isinstance(value, str) else value

    texts = (key for key in (*TEXT_KEYS, "query") if key in body)
    return {**body, **{key: walk(body[key], _OF_AN_IMPORT if key == "memories" else ()) for key in texts}}


def texts_of(body: Mapping[str, Any]) -> list[str]:
    found: dict[str, str] = {}
    with_texts(body, lambda text: found.setdefault(text, text))
    return list(found)


def secrets_at(text: str, spans: Iterable[Sequence[int]]) -> set[str]:
    found = {text.encode()[start:end].decode(errors="ignore") for start, end in spans}
    return {_as_it_stands(secret, text) for secret in found - {"", REDACTED}}


def known_among(texts: Sequence[str], secrets: Iterable[str]) -> set[str]:
    """These secrets, and the passwords in URLs, of which the scanner's rules know only the usual schemes."""
    in_urls = {
        _as_it_stands(found, text) for text in texts for found in _IN_URL.findall(text) if found != REDACTED
    }
    return in_urls | {
        each for each in secrets if len(each) >= _SHORTEST_SECRET and any(each in t for t in texts)
    }


def _as_it_stands(secret: str, text: str) -> str:
    """A URL's password that may be an ordinary word is a secret only there. An answer may repeat any other."""
    return f":{secret}@" if f":{secret}@" in text and not is_distinctive(secret) else secret


def without(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, f":{REDACTED}@" if secret[0] + secret[-1] == ":@" else REDACTED)
    return text


def body_without(body: Mapping[str, Any], secrets: Collection[str]) -> dict[str, Any]:
    return with_texts(body, lambda text: without(text, secrets))
