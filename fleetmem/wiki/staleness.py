"""Which pages have not been updated for too long."""

from collections.abc import Iterator, Sequence
from datetime import date

from fleetmem.wiki.findings import FindingKind, WikiFinding
from fleetmem.wiki.front_matter import split_note
from fleetmem.wiki.graph import LinkGraph
from fleetmem.wiki.vault import Vault, mentions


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
