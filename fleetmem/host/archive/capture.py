"""Brings an agent's archive up to date, from its hook's notes and from its memory files as they are now."""

import json
import secrets
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypedDict

from fleetmem.host.archive.memory_files import compare, entries_of, file_of, with_call
from fleetmem.host.archive.rules import ArchiveEntry, EntryState, fingerprint, objection
from fleetmem.host.archive.store import Archive, Files, opened
from fleetmem.host.call import HostError
from fleetmem.host.hermes import memory_hook
from fleetmem.host.layout import expand


class PollResult(TypedDict, total=False):
    promoted: list[dict[str, object]]  # the entries that are to be sent to long-term memory
    error: str  # or why the archive is behind


def poll(root: str, agents: dict[str, dict[str, Any]]) -> dict[str, PollResult]:
    results: dict[str, PollResult] = {}
    for agent, asked in agents.items():
        try:
            results[agent] = {"promoted": list(map(asdict, _poll(root, agent, **asked)))}
        except (HostError, OSError) as error:  # one agent's trouble must not hold up the others
            results[agent] = {"error": str(error)}
    return results


def _poll(root: str, agent: str, home: str, auto_after: float | None) -> list[ArchiveEntry]:
    folder = expand(home).resolve()
    with opened(root, create=True) as archive:
        seen = memory_hook.look(folder)
        notes = _notes_in(folder)
        taken = archive.taken(agent)
        readings = [_read_note(note) for note in notes if note.name not in taken]
        # A file that changed meanwhile may be older or newer than the last note, so it waits for the next poll.
        if is_current := memory_hook.look(folder) == seen:
            readings.append({"at": time.time(), "files": seen, "call": None})
        before = files = archive.held(agent, str(folder))
        for given in readings:
            files = _take_in(archive, agent, files, given)
        if files != before:
            archive.hold(agent, str(folder), files)
        if {note.name for note in notes} != taken:
            archive.take(agent, (note.name for note in notes))
        if is_current:
            _judge_new(archive, agent, files, auto_after)
        promoted = archive.entries(agent, EntryState.PROMOTED)
    for note in notes:
        note.unlink(missing_ok=True)
    return promoted


def _notes_in(home: Path) -> list[Path]:
    folder = home / memory_hook.NOTES
    return sorted(note for note in folder.iterdir() if note.suffix == ".json") if folder.exists() else []


def _read_note(path: Path) -> dict[str, Any]:
    try:
        note = json.loads(path.read_bytes())
        if note["format"] > memory_hook.FORMAT:
            raise HostError(f"{path} is from a newer fleetmem. Upgrade this one.")
        files = {
            name: {"text": str(seen["text"]), "changed_at": float(seen["changed_at"] or note["at"])}
            for name, seen in note["files"].items()
            if "error" not in seen
        }
        return {"at": float(note["at"]), "files": files, "call": note["call"]}
    except (ValueError, KeyError, TypeError, AttributeError):
        raise HostError(f"{path} is damaged. Move it away.") from None


def _take_in(archive: Archive, agent: str, files: Files, given: dict[str, Any]) -> Files:
    files = dict(files)
    for name, seen in given["files"].items():
        if "error" in seen:
            continue  # the `budget` check reports it, and what it held is still known
        changed_at = seen["changed_at"] or given["at"]
        held, departures = compare(files.pop(name, {}), entries_of(seen["text"]), changed_at)
        if file_of(given["call"]) == name:
            held = with_call(held, given["call"], given["at"])
        if held:
            files[name] = held
        for gone in departures:
            new_id, text = secrets.token_hex(5), gone.text
            archive.put(
                ArchiveEntry(new_id, agent, name, text, fingerprint(text), gone.cause, gone.since, gone.at)
            )
    return files


def _judge_new(archive: Archive, agent: str, files: Files, auto_after: float | None) -> None:
    held, now = [text for entries in files.values() for text in entries], time.time()
    for entry in archive.entries(agent, EntryState.NEW):
        if found := objection(entry, held, archive.entries(agent)):
            archive.put(replace(entry, state=found[0], reason=found[1]))
        elif auto_after is None:
            archive.put(replace(entry, state=EntryState.WAITING, reason="the policy is review"))
        elif abs(now - entry.gone_at) >= auto_after:
            archive.put(replace(entry, state=EntryState.PROMOTED, promoted_at=now))
