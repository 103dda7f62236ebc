"""Carries an agent's memories, writes, archive and Hermes home. Each step may be repeated."""

import base64
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fleetmem.controller.moves.route import Move
from fleetmem.controller.transport.base import Progress
from fleetmem.controller.transport.link import NodeLink
from fleetmem.errors import FleetmemError
from fleetmem.host.archive import entries as archive
from fleetmem.host.hermes import home as hermes_home
from fleetmem.protocol.imports import Imported
from fleetmem.protocol.moves import HandOver, ListBelongings, Pack, TakeOver, Unpack

_PAGE = 256
_MOST_BYTES = 4 * 2**20
_FILES_TIMEOUT = 600.0
_SAME_IN_ANY_BANK = (
    "node_id",
    "content",
    "status",
    "supersedes",
    "superseded_by",
    "memory_at",
    "custom",
    "custom_json",
)


def carry_memories(move: Move, source: NodeLink, target: NodeLink, progress: Progress) -> None:
    """Each page is read back from the new bank, and compared."""
    listing = ListBelongings(agent=move.departure.agent, ownerless=move.departure.with_basic_info)
    ids = source.call(listing).ids
    for start in range(0, len(ids), _PAGE):
        page = ids[start : start + _PAGE]
        sent, there = (link.call(Pack(ids=page)).memories for link in (source, target))
        if len(sent) != len(page):
            raise FleetmemError("its memories changed while they were read")
        for part in _by_size(differing(sent, there)):
            target.call(Unpack(agent=move.agent, memories=part))
        if wrong := differing(sent, target.call(Pack(ids=page)).memories):
            raise FleetmemError(f"{len(wrong)} of its rows and schemas did not arrive as they left")
        progress(f"copied and checked {start + len(page)} of {len(ids)} rows and schemas")
    if missing := set(ids) - set(target.call(ListBelongings(agent=move.agent)).ids):
        raise FleetmemError(
            f"{len(missing)} of its rows and schemas are on {target.host.name} under another agent"
        )
    if set(source.call(listing).ids) != set(ids):
        raise FleetmemError("a digest changed its memories while they were copied")


def differing(sent: Sequence[Imported], there: Sequence[Imported]) -> list[Imported]:
    held = {memory.key: _essence(memory.carried or {}) for memory in there}
    return [memory for memory in sent if held.get(memory.key) != _essence(memory.carried or {})]


def _essence(thing: Mapping[str, Any]) -> tuple[object, ...]:
    fields = thing.get("row") or thing["schema"]
    evidence = sorted(key[-1] for key, _ in thing.get("edges", ()) if key[1] == "DERIVED_FROM")
    return *(fields.get(name) or None for name in _SAME_IN_ANY_BANK), bool(fields.get("embedding")), evidence


def _by_size(memories: Sequence[Imported]) -> Iterator[tuple[Imported, ...]]:
    part, size = list[Imported](), 0
    for count, memory in enumerate(memories, start=1):
        part.append(memory)
        if (size := size + len(memory.model_dump_json())) > _MOST_BYTES or count == len(memories):
            yield tuple(part)
            part, size = [], 0


def pass_writes_on(move: Move, source: NodeLink, target: NodeLink) -> int:
    """The old journal lets a write go only once the new one has it."""
    count, taken = 0, tuple[str, ...]()
    while parcels := source.call(HandOver(departure=move.departure, taken=taken)).parcels:
        target.call(TakeOver(agent=move.agent, parcels=parcels))
        count, taken = count + len(parcels), tuple(parcel.id for parcel in parcels)
    return count


def carry_archive(move: Move, source: NodeLink, target: NodeLink) -> None:
    if entries := source.remote(archive.entries_of)(source.host.root, move.departure.agent.name):
        target.remote(archive.take)(target.host.root, move.agent.name, entries, move.departure.arrived)


def is_same_folder(source: NodeLink, old: str, target: NodeLink, new: str) -> bool:
    return source.host.ssh == target.host.ssh and source.remote(hermes_home.resolved)(old) == target.remote(
        hermes_home.resolved
    )(new)


def carry_home(source: NodeLink, old: str, target: NodeLink, new: str) -> int:
    """Returns how many files it has."""
    listed = source.remote(hermes_home.listing, _FILES_TIMEOUT)(old)
    names, offset, sums = listed, 0, dict[str, "hashlib._Hash"]()
    while names and (
        pieces := source.remote(hermes_home.read, _FILES_TIMEOUT)(old, names, offset, _MOST_BYTES)
    ):
        target.remote(hermes_home.write, _FILES_TIMEOUT)(new, pieces)
        contents = [base64.b64decode(piece["content"]) for piece in pieces]
        for piece, content in zip(pieces, contents, strict=True):
            sums.setdefault(piece["name"], hashlib.sha256()).update(content)
        if sum(map(len, contents)) < _MOST_BYTES:
            break
        names, offset = names[names.index(pieces[-1]["name"]) :], pieces[-1]["offset"] + len(contents[-1])
    source.remote(hermes_home.tidy, _FILES_TIMEOUT)(old, listed)
    found = target.remote(hermes_home.checksums, _FILES_TIMEOUT)(new, list(sums))
    if wrong := [name for name, digest in sums.items() if found[name] != digest.hexdigest()]:
        raise FleetmemError(f"{new}/{wrong[0]} did not arrive as it left. Is Hermes running there?")
    return len(sums)
