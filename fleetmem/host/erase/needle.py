"""A text that is to be erased, in each form in which a file may hold it. Letter case does not count."""

import json
import re
from typing import IO, Any

ERASED = "[erased]"
_CHUNK = 2**20
_LONGEST_SPELLING = 14  # an emoji, as two escapes inside two layers of JSON


def is_distinctive(text: str) -> bool:
    """As a password or a key is, so that wherever it stands, it is meant."""
    mixed = any(map(str.isalpha, text)) and any(map(str.isdigit, text))
    return len(text) >= (6 if mixed else 20)


def _spellings(character: str, depth: int) -> str:
    """A pattern for one character, in either case, inside so many layers of JSON."""
    forms = {"\n", "\r\n"} if character == "\n" else {character, character.lower(), character.upper()}
    for _ in range(depth):
        forms = {json.dumps(form, ensure_ascii=plain)[1:-1] for form in forms for plain in (True, False)}
    if character.isascii() and character.isalnum():
        return character
    return f"(?:{'|'.join(map(re.escape, sorted(forms, key=lambda form: (-len(form), form))))})"


class Needle:
    def __init__(self, text: str) -> None:
        text = text.replace("\r\n", "\n")
        depths = dict.fromkeys(
            "".join(_spellings(character, depth) for character in text) for depth in (2, 1, 0)
        )
        self.pattern = "(?i)" + "|".join(depths)
        self._compiled, self._in_bytes = re.compile(self.pattern), re.compile(self.pattern.encode())
        self._anchor = max(re.findall(r"[0-9A-Za-z]*", text), key=len).lower().encode()
        self._longest = _LONGEST_SPELLING * len(text)

    def is_in(self, text: str) -> bool:
        return self._compiled.search(text) is not None

    def count(self, content: bytes) -> int:
        """The pattern is slow, so it is tried only where a plain part of the text is."""
        return len(self._in_bytes.findall(content)) if self._anchor in content.lower() else 0

    def count_in(self, stream: IO[bytes]) -> int:
        total, tail = 0, b""
        while chunk := stream.read(_CHUNK):
            total += self.count(tail + chunk) - self.count(tail)
            tail = (tail + chunk)[-self._longest :]
        return total

    def erased(self, value: Any) -> Any:
        """A text, or every text among the values of some JSON."""
        if isinstance(value, dict):
            return {key: self.erased(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.erased, value))
        return self._compiled.sub(ERASED, value) if isinstance(value, str) else value

    def erased_bytes(self, content: bytes, *, keep_length: bool = False) -> bytes:
        return self._in_bytes.sub(
            lambda found: b"*" * len(found[0]) if keep_length else ERASED.encode(), content
        )
