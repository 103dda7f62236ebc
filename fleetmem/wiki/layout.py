"""Where a vault keeps its pages, and what they must hold: fleetmem's own layout, or that of Hermes's wiki skill."""

from dataclasses import dataclass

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
