"""Puts together why an agent believes a memory, and what has changed in its memories."""

import json
import sqlite3
from collections.abc import Mapping, Sequence

from fleetmem.node.catalog.file import CatalogEntry
from fleetmem.node.catalog.reader import CatalogReader
from fleetmem.node.memories.owners import Owners, kind_of
from fleetmem.protocol.memories import Change, ChangeKind, Kind, Trail
from fleetmem.protocol.spec import Ids
from fleetmem.protocol.writes import WriteKind
from fleetmem.wording import counted

MOST_CHANGES = 2000  # of one agent


def trail_of(entry: CatalogEntry, reader: CatalogReader, owners: Owners) -> Trail:
    """All but its sources, which the journal has."""
    history, evidence = reader.history_of(entry), reader.linked(entry.evidence)
    versions = (
        [entry] if kind_of(entry) is Kind.BASIC_INFO else [entry, *history]
    )  # the rest hold other fields
    resting = reader.resting_on([version.memory_id for version in versions])
    baseless = [schema for schema in resting if set(reader.linked(schema.evidence)) <= set(versions)]
    unknown = []
    if gone := len(json.loads(entry.evidence)) - len(evidence):
        unknown.append(f"The bank no longer has {counted(gone, 'fact')} that it rested on.")
    if entry.rewritten:
        unknown.append("The model rewrote it in place, so its earlier words are not known.")
    if history and not entry.reason:
        unknown.append("No reason was given for replacing the older version.")
    return Trail(
        memory=owners.memory(entry),
        replaced=owners.memories(history),
        replaced_by=owners.memories(reader.linked(entry.replaced_by)),
        evidence=owners.memories(evidence),
        supports=owners.memories(resting),
        falls_with=owners.memories([*versions[1:], *baseless]),
        unknown=tuple(unknown),
    )


def changes_in(
    namespaces: Mapping[Ids, str],
    since: float,
    edits: Mapping[str, Sequence[sqlite3.Row]],
    reader: CatalogReader,
    owners: Owners,
) -> list[Change]:
    """Oldest first. The bank shows what was learned. Only the journal's `edits`, by user, show the rest."""

    def change(at: float, kind: ChangeKind, entry: CatalogEntry) -> Change:
        memory = owners.memory(entry)
        return Change(
            at=at,
            change=kind,
            agent=memory.agent,
            memory_id=memory.id,
            memory=memory,
            replaced=owners.memories(reader.linked(entry.replaces)),
            evidence=owners.memories(reader.linked(entry.evidence)),
        )

    changes = []
    for user_id, rows in edits.items():
        for row in (row for row in rows if not row["agent_id"] or (user_id, row["agent_id"]) in namespaces):
            kind = ChangeKind.CORRECTED if row["kind"] == WriteKind.UPDATE else ChangeKind.FORGOTTEN
            agent = owners.name_of(user_id, row["agent_id"])
            found = reader.with_ids([row["memory_id"]]) if kind is ChangeKind.CORRECTED else []
            gone = Change(at=row["ended_at"], change=kind, agent=agent, memory_id=row["memory_id"])
            changes.append(change(row["ended_at"], kind, found[0]) if found else gone)
    corrections = {each.memory_id for each in changes if each.replaced}
    learned = [
        change(entry.learned_at, _how_learned(entry), entry)
        for entry in reversed(reader.learned_since(namespaces, since, MOST_CHANGES))
        if entry.memory_id not in corrections
    ]
    return sorted(learned + changes, key=lambda each: each.at)


def _how_learned(entry: CatalogEntry) -> ChangeKind:
    if kind_of(entry) is Kind.SCHEMA:
        return ChangeKind.CONCLUDED
    return ChangeKind.REPLACED if entry.rewritten or json.loads(entry.replaces) else ChangeKind.ADDED
