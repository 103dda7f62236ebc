"""Reads a host's archive, and moves its entries from one state to another."""

import os
import time
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from fleetmem.host.archive.rules import ArchiveEntry, EntryState
from fleetmem.host.archive.store import opened
from fleetmem.host.call import HostError
from fleetmem.host.hermes import memory_hook
from fleetmem.host.layout import expand

_SENT = (EntryState.PROMOTED, EntryState.GRADUATED)


def entries(root: str, words: list[str]) -> list[dict[str, object]]:
    """Those that hold every word, whatever its case."""
    wanted = list(map(_folded, words))
    with opened(root) as archive:
        return [
            asdict(entry)
            for entry in archive.entries()
            if entry.state is not EntryState.FORGOTTEN and all(word in _folded(entry.text) for word in wanted)
        ]


def summary(root: str, agent: str, home: str) -> dict[str, Any]:
    """For the `archive` check. It quotes no entry."""
    notes = expand(home) / memory_hook.NOTES
    try:
        with opened(root) as archive:
            counts, promoted = archive.counts(agent), archive.entries(agent, EntryState.PROMOTED)
    except HostError as error:
        return {"error": str(error)}
    times = [entry.promoted_at for entry in promoted if entry.promoted_at]
    return {
        "counts": counts,
        "oldest_promoted_at": min(times, default=None),
        "hook_blocked_by": str(notes) if os.path.lexists(notes) and not _owner_may_fill(notes) else None,
    }


def promote(root: str, ids: list[str]) -> None:
    """All or none. An entry is sent once, and so is its text."""
    with opened(root) as archive:
        known = {entry.id: entry for entry in archive.entries() if entry.state is not EntryState.FORGOTTEN}
        sent = {
            (entry.agent, entry.fingerprint): entry.id for entry in known.values() if entry.state in _SENT
        }
        for entry_id in ids:
            if (entry := known.get(entry_id)) is None:
                raise HostError(f"{entry_id} was forgotten meanwhile. Nothing was promoted.")
            first = sent.setdefault((entry.agent, entry.fingerprint), entry.id)
            if first != entry.id:
                archive.put(replace(entry, state=EntryState.KEPT, reason=f"it is a duplicate of {first}"))
            elif entry.state not in _SENT:
                archive.put(
                    replace(
                        entry, state=EntryState.PROMOTED, reason="", promoted_at=time.time(), by_user=True
                    )
                )


def settle(root: str, outcomes: Mapping[str, Sequence[str]]) -> None:
    """Gives promoted entries their next state and its reason."""
    with opened(root) as archive:
        for entry in archive.entries(state=EntryState.PROMOTED):
            if outcome := outcomes.get(entry.id):
                archive.put(replace(entry, state=EntryState(outcome[0]), reason=outcome[1]))


def forget(root: str, ids: list[str]) -> None:
    """The text is overwritten. Its hash stays, so that it never graduates by itself."""
    with opened(root) as archive:
        for entry in archive.entries():
            if entry.id in ids:
                archive.put(replace(entry, text="", state=EntryState.FORGOTTEN, reason=""))


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()


def _owner_may_fill(notes: os.PathLike[str]) -> bool:
    """Judged for the owner of the folder above, since this may be root, who can write anywhere."""
    if not os.path.isdir(notes):
        return False
    found, owner = os.stat(notes), os.stat(os.path.dirname(notes)).st_uid
    return found.st_uid == owner and found.st_mode & 0o700 == 0o700


def entries_of(root: str, agent: str) -> list[dict[str, Any]]:
    """In every state, for a move."""
    with opened(root) as archive:
        return list(map(asdict, archive.entries(agent)))


def take(root: str, agent: str, moved: list[dict[str, Any]], in_use: bool) -> None:
    """Once the agent is `in_use` here, what has been decided of an entry here stands."""
    with opened(root, create=True) as archive:
        decided = {entry.id for entry in archive.entries(agent)} if in_use else set()
        for entry in (entry for entry in moved if entry["id"] not in decided):
            archive.put(replace(ArchiveEntry(**entry), agent=agent))


def remove_agent(root: str, agent: str) -> None:
    with opened(root) as archive:
        archive.remove_agent(agent)
