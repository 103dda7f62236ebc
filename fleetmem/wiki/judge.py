"""Judges a vault. Nothing here reads a file or the clock."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from enum import StrEnum

from fleetmem.wiki import front_matter
from fleetmem.wiki.front_matter import split_note
from fleetmem.wiki.graph import LinkGraph
from fleetmem.wiki.vault import Vault, mentions


class FindingKind(StrEnum):
    BROKEN_LINK = "broken_link"
    FRONT_MATTER = "front_matter"
    FEW_LINKS = "few_links"
    ORPHAN = "orphan"
    NOT_IN_INDEX = "not_in_index"
    STALE = "stale"
    RAW_UNCOMPILED = "raw_uncompiled"
    RAW_CHANGED = "raw_changed"


@dataclass(frozen=True)
class WikiFinding:
    kind: FindingKind
    page: str  # relative to the vault
    detail: str  # what is wrong, then the remedy
    line: int | None = None


STALE_DAYS = 90
_FEWEST_LINKS = 2
_TAGS_HEADING = re.compile(r"^#+ .*\b(tags?|taxonomy)\b", re.MULTILINE)


def judge(
    vault: Vault, recorded: Mapping[str, str], today: date, stale_days: int = STALE_DAYS
) -> list[WikiFinding]:
    """`recorded` has the hash that each raw source had when it was first seen, or last accepted."""
    graph, layout = LinkGraph(vault), vault.layout
    findings = [*_raw_changes(vault, recorded), *_unlisted_tags(graph)]
    for page in vault.pages:
        findings += _page_faults(graph, page, today)
    if layout.stale_by_sources:
        findings += _stale_by_sources(graph, stale_days)
    else:
        findings += _stale_by_age(graph, today, stale_days)
    # What could not be read may hold the very file or link that seems to be missing.
    if not any(path.endswith("/") or not path for path in vault.unread):
        findings += _broken_links(graph, [*vault.pages, *filter(layout.is_index, vault.notes)])
    if not any(map(layout.may_hold_pages, vault.unread)):
        findings += [*_orphans(graph), *_unlisted(graph), *_uncompiled(graph)]
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.page, finding.line or 0))


def _page_faults(graph: LinkGraph, page: str, today: date) -> Iterator[WikiFinding]:
    for line, fault in front_matter.faults(graph.note(page).front, graph.vault.layout.required, today):
        yield WikiFinding(FindingKind.FRONT_MATTER, page, fault, line)
    # A broken link counts, so that one fault is one finding.
    linked = {
        edge.target or edge.link.path.lower()
        for edge in graph.edges(page)
        if not edge.is_source and (edge.target is None or edge.target.lower().endswith(".md"))
    } - {page}
    if len(linked) < _FEWEST_LINKS:
        detail = f"links to {'only one' if linked else 'no'} other note. Link it to at least {_FEWEST_LINKS}."
        yield WikiFinding(FindingKind.FEW_LINKS, page, detail)


def _unlisted_tags(graph: LinkGraph) -> Iterator[WikiFinding]:
    """The schema is prose, so a tag counts as listed wherever it stands from the heading about tags on."""
    vault = graph.vault
    schema = vault.notes.get(vault.layout.schema or "", "").casefold()
    if not (heading := _TAGS_HEADING.search(schema)):
        return
    for page in vault.pages:
        front = graph.note(page).front
        for tag in (tag for value in front.values("tags") for tag in re.findall(r"[^#,\s]+", value)):
            if not mentions(schema[heading.end() :], tag):
                detail = f"the tag {tag} is not in {vault.layout.schema}. Add it there, or use one that is."
                yield WikiFinding(FindingKind.FRONT_MATTER, page, detail, front.properties["tags"].line)


def _broken_links(graph: LinkGraph, notes: Sequence[str]) -> Iterator[WikiFinding]:
    for note in notes:
        for edge in graph.edges(note):
            if edge.fault:
                detail = f"{edge.link.written} {edge.fault}"
                yield WikiFinding(FindingKind.BROKEN_LINK, note, detail, edge.link.line)


def _orphans(graph: LinkGraph) -> list[WikiFinding]:
    pages = graph.vault.pages
    linked, detail = graph.targets(pages), "no other page links to it. Link it from a related page."
    return [WikiFinding(FindingKind.ORPHAN, page, detail) for page in pages if page not in linked]


def _unlisted(graph: LinkGraph) -> list[WikiFinding]:
    vault, index = graph.vault, graph.vault.layout.index
    if index not in vault.notes:
        detail = "there is no index. Create it, with a link to each page."
        return [WikiFinding(FindingKind.NOT_IN_INDEX, index, detail)]
    listed = graph.targets([index])
    listed |= graph.targets(filter(vault.layout.is_index, listed & vault.notes.keys()))
    detail = f"{index} does not link to it. Add it there."
    return [WikiFinding(FindingKind.NOT_IN_INDEX, page, detail) for page in vault.pages if page not in listed]


def _uncompiled(graph: LinkGraph) -> list[WikiFinding]:
    vault = graph.vault
    waiting = vault.hashes.keys() - graph.targets(vault.pages)
    if attachments := waiting - vault.notes.keys():  # a clipped article's pictures are part of the article
        waiting -= attachments & graph.targets(vault.hashes.keys() & vault.notes.keys())
    detail = "no page cites it. Compile it into a page, and name it under that page's sources."
    return [WikiFinding(FindingKind.RAW_UNCOMPILED, source, detail) for source in waiting]


def _raw_changes(vault: Vault, recorded: Mapping[str, str]) -> Iterator[WikiFinding]:
    by_hash = {value: path for path, value in vault.hashes.items()}
    for path, before in recorded.items():
        if vault.hashes.get(path) == before or vault.hides(path):
            continue
        if path in vault.hashes:
            change = "was changed"
        else:
            change = f"is gone, and {by_hash[before]} has its content" if before in by_hash else "was removed"
        detail = f"{change}, but raw/ is append-only. Put it back, or agree with `fleetmem wiki accept`."
        yield WikiFinding(FindingKind.RAW_CHANGED, path, detail)


def _stale_by_age(graph: LinkGraph, today: date, stale_days: int) -> Iterator[WikiFinding]:
    for page in graph.vault.pages:
        front = graph.note(page).front
        if (updated := front.day("updated")) and (age := (today - updated).days) > stale_days:
            detail = f"last updated {updated}, {age} days ago. Review it, and set updated."
            yield WikiFinding(FindingKind.STALE, page, detail, front.properties["updated"].line)


def _stale_by_sources(graph: LinkGraph, stale_days: int) -> Iterator[WikiFinding]:
    """Pages that lag behind a raw note which they cite, or which names their title."""
    sources = sorted(_dated_sources(graph.vault), reverse=True)
    for page in graph.vault.pages:
        front = graph.note(page).front
        if not (updated := front.day("updated")):
            continue
        cited = {edge.target for edge in graph.edges(page)}
        for ingested, source, text in sources:
            if (lag := (ingested - updated).days) <= stale_days:
                break
            if source in cited or any(mentions(text, title) for title in front.values("title")):
                detail = (
                    f"last updated {updated}, {lag} days before {source} came. Review it, and set updated."
                )
                yield WikiFinding(FindingKind.STALE, page, detail, front.properties["updated"].line)
                break


def _dated_sources(vault: Vault) -> Iterator[tuple[date, str, str]]:
    for source in vault.hashes.keys() & vault.notes.keys():
        front, body, _ = split_note(vault.notes[source])
        if ingested := front.day("ingested"):
            yield ingested, source, body.casefold()
