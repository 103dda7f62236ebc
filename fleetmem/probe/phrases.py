"""Whether a memory says a phrase."""

import re
import unicodedata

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
