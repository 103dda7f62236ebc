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
    graph, layout, pages = LinkGraph(vault), vault.layout, vault.pages
    findings = [*_raw_changes(vault, recorded), *_unlisted_tags(graph, vault, pages)]
    for page in pages:
        findings += _page_faults(graph, page, layout.required, today)
    if layout.stale_by_sources:
        findings += stale_by_sources(graph, vault, pages, stale_days)
    else:
        findings += stale_by_age(graph, pages, today, stale_days)
    # What could not be read may hold the very file or link that seems to be missing.
    if not any(path.endswith("/") or not path for path in vault.unread):
        findings += _broken_links(graph, [*pages, *filter(layout.is_index, vault.notes)])
    if not any(map(layout.may_hold_pages, vault.unread)):
        findings += [
            *_orphans(graph, pages),
            *_unlisted(graph, vault, pages),
            *_uncompiled(graph, vault, pages),
        ]
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.page, finding.line or 0))


def _page_faults(graph: LinkGraph, page: str, required: Sequence[str], today: date) -> Iterator[WikiFinding]:
    for line, fault in front_matter.faults(graph.note(page).front, required, today):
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


def _unlisted_tags(graph: LinkGraph, vault: Vault, pages: Sequence[str]) -> Iterator[WikiFinding]:
    """The schema is prose, so a tag counts as listed wherever it stands from the heading about tags on."""
    schema = vault.notes.get(vault.layout.schema or "", "").casefold()
    if not (heading := _TAGS_HEADING.search(schema)):
        return
    for page in pages:
        front = graph.note(page).front
        for tag in (tag for value in front.values("tags") for tag in re.findall(r"[^#,\s]+", value)):
            if not mentions(schema[heading.end() :], tag):
                detail = f"the tag {tag} is not in {vault.layout.schema}. Add it there, or use one that is."
                yield WikiFinding(FindingKind.FRONT_MATTER, page, detail, front.properties["tags"].line)


def _broken_links(graph: LinkGraph, notes: Sequence[str]) -> Iterator[WikiFinding]:
    for note in notes:
        for edge in graph.edges(note):
            if edge.fault:
                yield WikiFinding(
                    FindingKind.BROKEN_LINK, note, f"{edge.link.written} {edge.fault}", edge.link.line
                )


def _targets(graph: LinkGraph, notes: Sequence[str]) -> set[str]:
    return {
        edge.target for note in notes for edge in graph.edges(note) if edge.target and edge.target != note
    }


def _orphans(graph: LinkGraph, pages: Sequence[str]) -> list[WikiFinding]:
    linked, detail = _targets(graph, pages), "no other page links to it. Link it from a related page."
    return [WikiFinding(FindingKind.ORPHAN, page, detail) for page in pages if page not in linked]


def _unlisted(graph: LinkGraph, vault: Vault, pages: Sequence[str]) -> list[WikiFinding]:
    index, is_index = vault.layout.index, vault.layout.is_index
    if index not in vault.notes:
        return [
            WikiFinding(
                FindingKind.NOT_IN_INDEX, index, "there is no index. Create it, with a link to each page."
            )
        ]
    listed = _targets(graph, [index])
    listed |= _targets(graph, [note for note in listed if is_index(note) and note in vault.notes])
    detail = f"{index} does not link to it. Add it there."
    return [WikiFinding(FindingKind.NOT_IN_INDEX, page, detail) for page in pages if page not in listed]


def _uncompiled(graph: LinkGraph, vault: Vault, pages: Sequence[str]) -> list[WikiFinding]:
    cited = _targets(graph, pages)
    if waiting := vault.hashes.keys() - cited:
        attachments = waiting - vault.notes.keys()
        if attachments:  # a clipped article's pictures are part of the article
            waiting -= attachments & _targets(graph, list(vault.hashes.keys() & vault.notes.keys()))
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


def stale_by_age(
    graph: LinkGraph, pages: Sequence[str], today: date, stale_days: int
) -> Iterator[WikiFinding]:
    for page in pages:
        front = graph.note(page).front
        if (updated := front.day("updated")) and (age := (today - updated).days) > stale_days:
            detail = f"last updated {updated}, {age} days ago. Review it, and set updated."
            yield WikiFinding(FindingKind.STALE, page, detail, front.properties["updated"].line)


def stale_by_sources(
    graph: LinkGraph, vault: Vault, pages: Sequence[str], stale_days: int
) -> Iterator[WikiFinding]:
    """Pages that lag behind a raw note which they cite, or which names their title."""
    sources = sorted(_dated_sources(vault), reverse=True)
    for page in pages:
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
