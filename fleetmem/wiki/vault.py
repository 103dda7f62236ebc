"""A vault as it was read, and the parts of its layout."""

import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

INDEX = "wiki/_index/index.md"
_INDEX_FOLDER = "wiki/_index/"
LOGS = ("wiki/_index/log.md", "wiki/log.md")
_SYSTEM_FILES = ("/thumbs.db", "/desktop.ini")


@dataclass(frozen=True)
class Vault:
    files: tuple[str, ...]
    notes: Mapping[str, str] = field(repr=False)
    hashes: Mapping[str, str]  # of the raw sources
    unread: Mapping[str, str]  # files, and folders with a closing slash, each with the reason

    @classmethod
    def from_errand(cls, found: Mapping[str, Any]) -> "Vault":
        """From `wiki_read.read`. Names are composed, since macOS may store an accent apart from its letter."""
        notes, hashes, unread = (
            {composed(path): value for path, value in found[part].items()}
            for part in ("notes", "hashes", "unread")
        )
        sources = {path: value for path, value in hashes.items() if not path.lower().endswith(_SYSTEM_FILES)}
        return cls(tuple(map(composed, found["files"])), notes, sources, unread)

    def hides(self, path: str) -> bool:
        """Whether the path is, or is inside, something that could not be read."""
        return any(f"{path}/".startswith(f"{unread.rstrip('/')}/".lstrip("/")) for unread in self.unread)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\u00a0", " ").replace("\u202f", " "))


def is_page(path: str) -> bool:
    return path.startswith("wiki/") and not path.startswith(_INDEX_FOLDER) and path not in LOGS


def is_index(path: str) -> bool:
    """The index, or one of the further lists beside it."""
    return path.startswith(_INDEX_FOLDER) and path not in LOGS
