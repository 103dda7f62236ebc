"""A vault as it was read, and its layout: fleetmem's own, or that of Hermes's wiki skill."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

_SYSTEM_FILES = ("/thumbs.db", "/desktop.ini")
RAW = "raw/"
INDEX = "wiki/_index/index.md"
LOGS = ("wiki/_index/log.md", "wiki/log.md")
_INDEX_FOLDER = "wiki/_index/"


@dataclass(frozen=True)
class VaultLayout:
    pages_folder: str
    not_pages: tuple[str, ...]  # folders within that one
    index: str
    lists_folders: tuple[str, ...]  # of further lists of pages, to which the index may link
    required: tuple[str, ...]  # in a page's front matter
    schema: str | None = None  # the note that lists the tags
    stale_by_sources: bool = False  # else by the calendar

    def may_hold_pages(self, path: str) -> bool:
        return path.startswith(self.pages_folder) and not path.startswith(self.not_pages)

    def is_page(self, path: str) -> bool:
        return "/" in path and path not in LOGS and self.may_hold_pages(path) and not self.is_index(path)

    def is_index(self, path: str) -> bool:
        """The index, or one of the further lists."""
        return path == self.index or (path.startswith(self.lists_folders) and path not in LOGS)


FLEETMEM = VaultLayout(
    pages_folder="wiki/",
    not_pages=(),
    index=INDEX,
    lists_folders=(_INDEX_FOLDER,),
    required=("title", "type", "domain", "tags", "sources", "created", "updated", "confidence"),
)
HERMES = VaultLayout(
    pages_folder="",
    not_pages=(RAW, "_archive/", "output/", "templates/"),
    index="index.md",
    lists_folders=("_meta/", _INDEX_FOLDER),
    required=("title", "type", "tags", "sources", "created", "updated"),
    schema="SCHEMA.md",
    stale_by_sources=True,
)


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
