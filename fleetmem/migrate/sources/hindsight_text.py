"""Takes apart a fact as Hindsight words it: `What | When: … | Where: … | Involving: … | Why`. Pure."""

import re
from dataclasses import dataclass
from datetime import tzinfo

from fleetmem.migrate.sources.rows import parse_time

_SUFFIX = re.compile(r" \| (?=(?:When|Where|Involving): )")
_LABELLED = re.compile(r"(?:(When|Where|Involving): )?(.*)")
_FILLER = re.compile(r"\b(?:the|user|assistant|n/a|unknown)\b")
_WORD = re.compile(r"\w+")
# The model writes the time in its own words. These add nothing to a date.
_AROUND_A_DATE = re.compile(
    r"\b(?:on|in|the|of|(?:mon|tues|wednes|thurs|fri|satur|sun)day)\b|(?<=\d)(?:st|nd|rd|th)\b|[,.()年月日-]",
    re.IGNORECASE,
)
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
    if (at := parse_time(text, zone)) is not None:
        return _Time(at, says_all=True)
    words = _AROUND_A_DATE.sub(" ", text).split()
    if (at := parse_time(" ".join(words[:3]), zone)) is not None:
        return _Time(at, says_all=len(words) <= 3)
    for first_day in (["1", *words], [*words, "1"], [*words, "1", "1"]):  # of a month, or of a year
        if (at := parse_time(" ".join(first_day), zone)) is not None:
            return _Time(at, says_all=False)
    return None
