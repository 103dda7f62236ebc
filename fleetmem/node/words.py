"""Splits a text into the words by which it can be found."""

import re
import unicodedata
from collections.abc import Iterator

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\u0e00-\u0e7f"  # kana, Han and Thai are written without spaces
_WORD = re.compile(f"([{_UNSPACED}]+)|([^\\W_{_UNSPACED}]+)")
_HAN = re.compile("[\u3400-\u9fff]")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a about an and are as at be but by can did do does for from had has have how i if in is it its me my no not"
        " of on or our please s so t tell that the their there this to was we were what when where which who why will"
        " with you your",
    )
)


def words(text: str) -> Iterator[str]:
    """Where there are no spaces, each pair of characters counts as a word."""
    for run, word in _WORD.findall(unicodedata.normalize("NFKC", text).casefold()):
        if run:
            yield from (run[start : start + 2] for start in range(max(len(run) - 1, 1)))
        elif word not in _FILLER:
            yield word


def words_and_characters(text: str) -> list[str]:
    """Many Chinese words are one character long. They are too common to match on without a ranking."""
    return [*words(text), *_HAN.findall(text)]
