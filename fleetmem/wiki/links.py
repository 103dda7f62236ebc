"""Links, and the files to which Obsidian resolves them."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import unquote

from fleetmem.wiki.vault import composed

WIKILINK = re.compile(r"\[\[((?:(?!\[\[)[^\n])+?)\]\]")
_EXTERNAL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:|//")


@dataclass(frozen=True)
class Link:
    written: str
    path: str  # empty for a link within its own note
    anchors: tuple[str, ...]  # headings, outermost first, or one `^block`
    line: int


def wikilink(inside: str, line: int) -> Link:
    # In a table, the pipe before the shown text is escaped.
    target = re.split(r"\\?\|", inside, maxsplit=1)[0]
    return _link(f"[[{target}]]", target, line)


def markdown_link(address: str, line: int) -> Link | None:
    """None for one that leads out of the vault."""
    return None if _EXTERNAL.match(address) else _link(f"({unquote(address)})", unquote(address), line)


def _link(written: str, target: str, line: int) -> Link:
    path, *anchors = (part.strip() for part in composed(target).split("#"))
    return Link(written, path, tuple(filter(None, anchors)), line)


class Resolver:
    """Takes the same time for any link, however many files share its name."""

    def __init__(self, files: Iterable[str]) -> None:
        self._exact: dict[str, str] = {}
        self._shortest: dict[tuple[str, str], str] = {}  # by a folder above the file and an end of its path
        for file in sorted(files, key=lambda path: (len(path), path)):
            self._exact.setdefault(file.lower(), file)
            parts = file.lower().split("/")
            ends = ["/".join(parts[start:]) for start in range(len(parts))]
            for depth in range(len(parts)):
                folder = "/".join(parts[:depth])
                for end in ends:
                    self._shortest.setdefault((folder, end), file)

    def resolve(self, path: str, source: str) -> str | None:
        if not path:
            return source
        folder, path = posixpath.dirname(source).lower(), path.lower()
        as_written = self._find(path, folder) if "." in posixpath.basename(path) else None
        return as_written or self._find(f"{path}.md", folder)

    def _find(self, path: str, folder: str) -> str | None:
        """A whole path wins, then a file under the linking note's folder, then the shortest path."""
        if path.startswith(("./", "../", "/")):
            return self._exact.get(posixpath.normpath(posixpath.join(folder, path)).lstrip("/"))
        return self._exact.get(path) or self._shortest.get((folder, path)) or self._shortest.get(("", path))
