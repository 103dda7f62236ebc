"""A vault as it was read."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fleetmem.wiki.layout import FLEETMEM, HERMES, VaultLayout

_SYSTEM_FILES = ("/thumbs.db", "/desktop.ini")


@dataclass(frozen=True)
class Vault:
    files: tuple[str, ...]
    notes: Mapping[str, str] = field(repr=False)
    hashes: Mapping[str, str]  # of the raw sources
    unread: Mapping[str, str]  # files, and folders with a closing slash, each with the reason
    layout: VaultLayout

    @classmethod
    def from_reply(cls, found: Mapping[str, Any]) -> "Vault":
        """From `host.hermes.wiki.read`. Names are composed, since macOS may store an accent apart from its letter."""
        notes, hashes, unread = (
            {composed(path): value for path, value in found[part].items()}
            for part in ("notes", "hashes", "unread")
        )
        sources = {path: value for path, value in hashes.items() if not path.lower().endswith(_SYSTEM_FILES)}
        layout = HERMES if found["is_laid_out_by_hermes"] else FLEETMEM
        return cls(tuple(map(composed, found["files"])), notes, sources, unread, layout)

    @cached_property
    def pages(self) -> list[str]:
        return list(filter(self.layout.is_page, self.notes))

    def hides(self, path: str) -> bool:
        """Whether the path is, or is inside, something that could not be read."""
        return any(f"{path}/".startswith(f"{unread.rstrip('/')}/".lstrip("/")) for unread in self.unread)


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\u00a0", " ").replace("\u202f", " "))


def mentions(folded_text: str, name: str) -> bool:
    """As a whole word, in the scripts that have spaces between words."""
    name = name.casefold()
    as_a_word = rf"(?<![a-z0-9-]){re.escape(name)}(?![a-z0-9-])"
    return name in folded_text and bool(re.search(as_a_word, folded_text))
