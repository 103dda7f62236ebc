"""Tends a host's archive of evicted entries: polls it, and sends what is promoted to long-term memory."""

import time
from collections.abc import Iterable, Sequence

from pydantic import TypeAdapter

from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.hermes.spec import ProfileSpec
from fleetmem.hermes.survey import Installation
from fleetmem.host.archive import entries as stored
from fleetmem.host.archive.capture import poll
from fleetmem.host.archive.rules import ArchiveEntry, EntryState
from fleetmem.host.hermes import python as hermes_python
from fleetmem.host.hermes.install import installation
from fleetmem.inventory.profile import ArchivePolicy, Provider
from fleetmem.protocol.imports import Fate, GetImports, Import, Imported

_STORING_TAKES = 60.0
_ENTRIES = TypeAdapter(list[ArchiveEntry])
_BY_FATE = {
    Fate.STORED: (EntryState.GRADUATED, ""),
    Fate.KNOWN: (EntryState.GRADUATED, "long-term memory had it already"),
    Fate.DROPPED: (EntryState.WAITING, "its write was dropped"),
}
_BLOCKED = (EntryState.WAITING, "Hermes keeps it out of prompts, as a likely injection")
Outcomes = dict[str, tuple[EntryState, str]]  # by id


def tend(link: NodeLink, specs: Iterable[ProfileSpec], *, graduate: bool) -> dict[str, str]:
    """Returns what went wrong, by agent. Whatever did is tried again the next time."""
    watched = {spec.agent: spec for spec in specs if spec.archive is not ArchivePolicy.OFF}
    asked = {
        agent: {"home": s.home, "auto_after": s.archive_delay if s.archive is ArchivePolicy.AUTO else None}
        for agent, s in watched.items()
    }
    results = link.remote(poll)(link.host.root, asked) if asked else {}
    troubles = {agent: result["error"] for agent, result in results.items() if "error" in result}
    for agent, result in results.items():
        if graduate and result.get("promoted"):
            try:
                _send(link, watched[agent], _ENTRIES.validate_python(result["promoted"]))
            except FleetmemError as error:
                troubles[agent] = str(error)
    return troubles


def entries(link: NodeLink, words: Sequence[str] = ()) -> list[ArchiveEntry]:
    return _ENTRIES.validate_python(link.remote(stored.entries)(link.host.root, list(words)))


def promote(link: NodeLink, spec: ProfileSpec, ids: Sequence[str]) -> list[ArchiveEntry]:
    """The entries once they are stored or parked, or as they are after a minute."""
    link.remote(stored.promote)(link.host.root, list(ids))
    deadline = time.monotonic() + _STORING_TAKES
    while True:
        chosen = [entry for entry in entries(link) if entry.id in ids]
        unsettled = [entry for entry in chosen if entry.state is EntryState.PROMOTED]
        if not unsettled or time.monotonic() > deadline:
            return chosen
        if len(_send(link, spec, unsettled)) == len(unsettled):
            return [entry for entry in entries(link) if entry.id in ids]
        time.sleep(0.5)


def require_long_term_memory(spec: ProfileSpec) -> None:
    if not spec.provider.takes_graduates:
        raise FleetmemError(
            f"{spec.agent} has the provider {spec.provider}. Entries graduate only to fleetmem, hy-memory or honcho."
        )


def _send(link: NodeLink, spec: ProfileSpec, promoted: Sequence[ArchiveEntry]) -> Outcomes:
    """It may be cut short or repeated at any point, and still stores each entry once."""
    require_long_term_memory(spec)
    outcomes = (_to_honcho if spec.provider is Provider.HONCHO else _to_journal)(link, spec, promoted)
    if outcomes:
        link.remote(stored.settle)(link.host.root, outcomes)
    return outcomes


def _to_journal(link: NodeLink, spec: ProfileSpec, promoted: Sequence[ArchiveEntry]) -> Outcomes:
    by_key = {f"archive:{entry.id}:{entry.promoted_at}": entry for entry in promoted}
    fates = link.call(GetImports(agent=spec.agent, keys=tuple(by_key))).fates
    unsent = {key: entry for key, entry in by_key.items() if key not in fates}
    blocked = _blocked(link, spec, unsent.values())
    # Each is dated from when it was written, so that it replaces nothing that the agent has learnt since.
    memories = [
        Imported(key=key, content=entry.text, at=entry.since)
        for key, entry in sorted(unsent.items(), key=lambda item: item[1].since)
        if entry.id not in blocked
    ]
    if memories:
        link.call(Import(agent=spec.agent, memories=tuple(memories)))
    outcomes = dict(blocked)
    for key, found in fates.items():
        if found.fate in _BY_FATE:
            outcomes[by_key[key].id] = _BY_FATE[found.fate]
        elif found.fate is Fate.PARKED:
            outcomes[by_key[key].id] = EntryState.PROMOTED, f"its write {found.write_id} is parked"
    return outcomes


def _to_honcho(link: NodeLink, spec: ProfileSpec, promoted: Sequence[ArchiveEntry]) -> Outcomes:
    blocked = _blocked(link, spec, promoted)
    if texts := [entry.text for entry in promoted if entry.id not in blocked]:
        link.remote(hermes_python.conclude, 200)(link.host.root, _runtime(link, spec), spec.home, texts)
    return {entry.id: blocked.get(entry.id, (EntryState.GRADUATED, "")) for entry in promoted}


def _blocked(link: NodeLink, spec: ProfileSpec, promoted: Iterable[ArchiveEntry]) -> Outcomes:
    """Hermes tells its agent to remove a poisoned entry, and recall would bring it back into every prompt."""
    unread = [entry for entry in promoted if not entry.by_user]
    if not unread:
        return {}
    texts = [entry.text for entry in unread]
    found = link.remote(hermes_python.blocked, 200)(_runtime(link, spec), spec.home, texts)
    return {entry.id: _BLOCKED for entry, is_blocked in zip(unread, found, strict=True) if is_blocked}


def _runtime(link: NodeLink, spec: ProfileSpec) -> list[str]:
    found = Installation.model_validate(link.remote(installation)(spec.hermes, modules=[]))
    if found.problem:
        raise FleetmemError(f"{found.problem}.")
    return list(found.runtime)
