"""Hindsight's list of memories: from its API, page by page, or from pages that were saved."""

import http.client
import json
import re
import urllib.error
import urllib.request
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, tzinfo
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

from fleetmem.errors import BadInputError, CouldNotTellError
from fleetmem.inventory.times import parse_time
from fleetmem.migrate.sources.files import json_items, json_records
from fleetmem.migrate.sources.rows import Fields, Reading, Reason, Record, Row, read_row

_PAGE = 200
_TIMEOUT = 60.0
_LARGEST_PAGE = 64 * 2**20
_MOST_MEMORIES = 10_000_000
_ADVICE = {401: " Give its key with --api-key.", 403: " Check the key.", 404: " There is no such bank."}
_BANK = re.compile(r"(.*/v1/[^/]+/banks/[^/]+)(?:/memories/list)?/?")
_DATE_NOTE = re.compile(r"\(mentioned_at=[^()]*\)$")
_SUFFIX = re.compile(r" \| (?=(?:When|Where|Involving): )")
_LABELLED = re.compile(r"(?:(When|Where|Involving): )?(.*)")
_FILLER = re.compile(r"\b(?:the|user|assistant|n/a|unknown)\b")
_WORD = re.compile(r"\w+")
# The model writes the time in its own words. These add nothing to a date.
_AROUND_A_DATE = re.compile(
    r"\b(?:on|in|the|of|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b|(?<=\d)(?:st|nd|rd|th)\b|[,.()年月日-]",
    re.IGNORECASE,
)
_SPAN_OF_HOURS = re.compile(r" \d\d?:\d\d(?: ?[AaPp][Mm])? ?-")  # ISO 8601 would take its end for a zone
_DAY = 86400


@dataclass(frozen=True)
class _Time:
    at: float
    says_all: bool  # else the words tell more, or less, than a date can


def plain_fact(text: str, mentioned_at: float, zone: tzinfo | None) -> tuple[str, float | None]:
    """The fact, and its date if the suffix gives one. Whatever else the suffix adds stays, in brackets."""
    fact, *suffix = _SUFFIX.split(text, maxsplit=1)
    if not suffix or "\n" in suffix[0]:
        return text, None
    at, details = None, []
    for label, value in (_LABELLED.findall(part)[0] for part in suffix[0].split(" | ")):
        time = _time_in(value, zone) if label == "When" else None
        # A plan that was dated by its day would overrule all that was said until then.
        if time and 0 < time.at <= mentioned_at:
            at = time.at if mentioned_at - time.at >= _DAY else mentioned_at
            if time.says_all:
                continue
        if _words(value) - _words(fact):
            details.append(value.strip().rstrip("."))
    sentence = fact.rstrip(".。")
    return f"{sentence} ({'; '.join(details)}){fact[len(sentence) :]}" if details else fact, at


def _words(text: str) -> set[str]:
    return set(_WORD.findall(_FILLER.sub("", text.casefold())))


def _time_in(text: str, zone: tzinfo | None) -> _Time | None:
    """Only a date with which the text begins: "until June 8, 2024" is not when something was so."""
    if not _SPAN_OF_HOURS.search(text) and (at := parse_time(text, zone)) is not None:
        return _Time(at, says_all=True)
    words = _AROUND_A_DATE.sub(" ", text).split()
    if (at := parse_time(" ".join(words[:3]), zone)) is not None:
        return _Time(at, says_all=len(words) <= 3)
    for first_day in (["1", *words], [*words, "1"], [*words, "1", "1"]):  # of a month, or of a year
        if (at := parse_time(" ".join(first_day), zone)) is not None:
            return _Time(at, says_all=False)
    return None


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any) -> None:
        """The key is for this server alone."""


def read_saved(name: str, paths: Iterable[Path], reading: Reading) -> Iterator[Row]:
    """A file holds one page, a list of pages, a page on each line, or only the items."""
    listed, total = set(), 0
    for path in paths:
        for number, item in enumerate(_saved_items(path), start=1):
            row = read_row(f"{path.name}: item {number}", item, reading, _memory)
            listed.add(hash(row.id or row.place))
            yield row
        for prefix in ("total", "item.total"):
            total = max([total, *(n for n in json_items(path, prefix) if isinstance(n, int))])
    if len(listed) < total:
        reading.warn(f"{name} holds {len(listed)} of the bank's {total} memories: pages are missing.")
    elif listed and not total:
        reading.warn(f"{name} has no `total`, so pages may be missing. Give the bank's URL to read them all.")


def _saved_items(path: Path) -> Iterator[object]:
    in_pages = False
    for item in chain(json_items(path, "items.item"), json_items(path, "item.items.item")):
        in_pages = True
        yield item
    if not in_pages:
        yield from (item for item in json_records(path) if not (isinstance(item, dict) and "items" in item))


def read_live(url: str, reading: Reading) -> Iterator[Row]:
    listing = _listing_of(url)
    if reading.api_key and not (reading.api_key.isascii() and reading.api_key.isprintable()):
        raise BadInputError(
            "Hindsight's key holds a line break or a character that is not ASCII. Correct it."
        )
    offset, first_total, seen = 0, None, set()
    while True:
        page = _fetch(f"{listing}?limit={_PAGE}&offset={offset}", reading.api_key)
        items, total, first_total = page["items"], page["total"], first_total or page["total"]
        # A new memory only repeats a row on the next page. A removed one would hide a row.
        if total < first_total or (mark := hash(repr(items))) in seen or (not items and offset < total):
            raise CouldNotTellError(f"{url} did not list all of its {first_total} memories. Try again.")
        if total > min(2 * first_total + 5 * _PAGE, _MOST_MEMORIES):
            raise CouldNotTellError(
                f"{url} lists memories without end. Stop what writes to it, and try again."
            )
        for number, item in enumerate(items, start=offset + 1):
            yield read_row(f"item {number}", item, reading, _memory)
        seen.add(mark)
        if (offset := offset + len(items)) >= total:
            return


def _listing_of(url: str) -> str:
    try:
        parts = urlsplit(url)
        if parts.port == 0 or not (parts.hostname or "").encode("idna"):
            raise ValueError
    except ValueError:
        raise BadInputError("The source is not a URL like http://HOST/v1/default/banks/BANK.") from None
    if parts.username or parts.password or parts.query or parts.fragment:
        raise BadInputError("Hindsight's URL may hold no password and no query. Give a key with --api-key.")
    if not (bank := _BANK.fullmatch(parts.path)):
        raise BadInputError(f"{url} names no bank. Give one as in {url.rstrip('/')}/v1/default/banks/hermes.")
    path = quote(bank[1], safe="/%:@!$&'()*+,;=", errors="surrogateescape")
    return f"{parts.scheme}://{parts.netloc}{path}/memories/list"


def _fetch(url: str, api_key: str | None) -> dict[str, Any]:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {api_key}"} if api_key else {})
    try:
        with urllib.request.build_opener(_NoRedirect).open(request, timeout=_TIMEOUT) as reply:
            page = json.loads(reply.read(_LARGEST_PAGE), object_pairs_hook=Record.of)
    except urllib.error.HTTPError as error:
        kind = BadInputError if error.code < 500 and error.code != 429 else CouldNotTellError
        raise kind(f"{url} answered HTTP {error.code}.{_ADVICE.get(error.code, '')}") from None
    except (OSError, http.client.HTTPException) as error:
        reason = getattr(error, "reason", None) or error
        raise CouldNotTellError(f"{url} did not answer ({reason}).") from None
    except (ValueError, RecursionError):
        page = None
    if not (
        isinstance(page, dict) and isinstance(page.get("items"), list) and type(page.get("total")) is int
    ):
        raise BadInputError(f"{url} did not answer with Hindsight's list of memories.")
    return page


def _memory(place: str, fields: Fields) -> Row:
    text = fields.content("text")
    text = _DATE_NOTE.sub("", text).rstrip() or text
    # `date` may be that of an event which the memory tells of, even one still to come.
    mentioned_at = fields.date("mentioned_at", UTC) or fields.date("date", UTC)
    fact, at = plain_fact(text, mentioned_at or fields.reading.now, fields.reading.zone)
    return Row(
        place=place,
        id=fields.name("id"),
        content=fact,
        at=at or mentioned_at,
        as_listed=(text, mentioned_at),
        source_tags=fields.tags(),
        dropped=Reason.INVALIDATED if fields.word("state") == "invalidated" else None,
        repeats=fields.texts("source_memory_ids"),
    )
