"""A vault's notes, and where each of their links leads."""

import functools
import posixpath
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from fleetmem.wiki.front_matter import FrontMatter, split_note
from fleetmem.wiki.links import WIKILINK, Link, Resolver, wikilink
from fleetmem.wiki.markdown import Body, read_body
from fleetmem.wiki.vault import RAW, Vault, composed


@dataclass(frozen=True)
class Note:
    front: FrontMatter
    body: Body


@dataclass(frozen=True)
class Edge:
    link: Link
    target: str | None  # the file that is meant, even if the link does not work
    fault: str | None
    is_source: bool  # listed under `sources`, or cited


class LinkGraph:
    """A note is parsed when first needed, which most raw sources never are."""

    def __init__(self, vault: Vault) -> None:
        self.vault = vault
        self._files = Resolver(vault.files)
        self._pages = Resolver(filter(vault.layout.is_page, vault.files))
        self._sources = Resolver(path for path in vault.files if path.startswith(RAW))
        self.note = functools.cache(self._note)
        self.edges = functools.cache(self._edges)

    def targets(self, notes: Iterable[str]) -> set[str]:
        """The files to which these notes link, each one's links to itself apart."""
        return {e.target for note in notes for e in self.edges(note) if e.target and e.target != note}

    def _note(self, path: str) -> Note:
        front, body, first_line = split_note(self.vault.notes[path])
        return Note(front, read_body(body, first_line))

    def _edges(self, path: str) -> list[Edge]:
        body = self.note(path).body
        return [
            *self._in_properties(path),
            *(self._follow(link, path, is_source=False) for link in body.links),
            *(edge for text, line in body.citations for edge in self._plain_sources(text, line, path)),
        ]

    def _in_properties(self, path: str) -> Iterator[Edge]:
        for key, found in self.note(path).front.properties.items():
            for value in found.values:
                links = [wikilink(inside, found.line) for inside in WIKILINK.findall(value)]
                yield from (self._follow(link, path, is_source=key == "sources") for link in links)
                if key == "sources" and not links:
                    yield from self._plain_sources(value, found.line, path)

    def _plain_sources(self, value: str, line: int, page: str) -> Iterator[Edge]:
        """A source may be a URL or a remark, so only what starts with raw/ has to exist."""
        whole = composed(value)
        parts = [part.strip() for part in whole.split(",") if part.strip()]
        is_list = whole.count(RAW) > 1 or any(self._sources.resolve(part, page) for part in parts)
        for name in parts if is_list and not self._files.resolve(whole, page) else [whole]:
            path = name if self._files.resolve(name, page) else name.partition("#")[0]
            edge = self._follow(Link(name, path, (), line), page, is_source=True)
            if (edge.target or name).startswith(RAW):
                yield edge

    def _follow(self, link: Link, source: str, *, is_source: bool) -> Edge:
        # A page is often named after its source, so a name is first sought among what the link is for.
        likely = self._sources if is_source or source.startswith(RAW) else self._pages
        target, fault = likely.resolve(link.path, source) or self._files.resolve(link.path, source), None
        if target is None:
            target = self._by_alias.get(link.path.lower())
            fault = "leads to no file. Correct the link, or create the file."
            if target:
                name = posixpath.basename(target)[:-3]
                fault = f"is an alias, which Obsidian does not follow. Write [[{name}|{link.path}]]."
        elif link.anchors and target in self.vault.notes and not self.note(target).body.has(link.anchors):
            part = "block" if link.anchors[0].startswith("^") else "heading"
            fault = f"names a {part} that {target} does not have. Correct the link."
        return Edge(link, target, fault, is_source)

    @functools.cached_property
    def _by_alias(self) -> dict[str, str]:
        pages = self.vault.pages
        return {composed(alias).lower(): p for p in pages for alias in self.note(p).front.values("aliases")}
