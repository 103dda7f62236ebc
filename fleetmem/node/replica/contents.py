"""What the names of a replica's objects say. Pure.

replica.json                          whose it is, and the passphrase's salt
journal/GENERATION/claim
journal/GENERATION/base-THROUGH       the journal, up to that change
journal/GENERATION/log-AFTER-THROUGH  a segment
journal/GENERATION/archive-NUMBER
snapshots/ID/stores, hermes, manifest in this order, so that a manifest shows the others to be there
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from fleetmem.protocol.wire import Wire

LABEL = "replica.json"
_GENERATION = re.compile(r"(\d{6,})-([0-9a-f]+)")


class Label(Wire):
    """The one object that is never encrypted. Without its salt, no other could be read."""

    format: Literal[1] = 1
    host: str
    salt: str | None = None  # None without a passphrase
    key_hash: str | None = None


class Generation(NamedTuple):
    """One unbroken history of a journal, written by one machine. No machine writes into another's."""

    number: int
    owner: str

    def __str__(self) -> str:
        return f"{self.number:06d}-{self.owner}"

    def name(self, kind: str, *numbers: int) -> str:
        return "-".join([f"journal/{self}/{kind}", *(f"{number:012d}" for number in numbers)])


def generations_among(folders: Iterable[str]) -> list[Generation]:
    """Newest first."""
    found = {Generation(int(name[1]), name[2]) for name in map(_GENERATION.fullmatch, folders) if name}
    return sorted(found, reverse=True)


def snapshot_part(snapshot_id: str, part: str) -> str:
    return f"snapshots/{snapshot_id}/{part}"


class Chain(NamedTuple):
    """The newest base of a generation, and the segments that follow it without a gap."""

    base: str | None
    segments: list[str]
    through: int
    cut_off: list[str]  # the segments beyond a gap


@dataclass(frozen=True)
class Contents:
    objects: Mapping[str, float]  # when each was written

    @property
    def generations(self) -> list[Generation]:
        return generations_among(name.split("/")[1] for name in self.objects if name.startswith("journal/"))

    @property
    def in_use(self) -> bool:
        return bool(self.generations or self.snapshot_ids)

    @property
    def snapshot_ids(self) -> list[str]:
        return [
            found[1] for name in self.objects if (found := re.fullmatch("snapshots/([^/]+)/manifest", name))
        ]

    def streams(self, generation: Generation, kind: str) -> list[tuple[list[int], str]]:
        """Those that were written to their end, each with the numbers in its name, in order."""
        pattern = re.compile(rf"{generation.name(kind)}((?:-\d+)+)")
        found = filter(None, map(pattern.fullmatch, self.objects))
        return sorted(([int(number) for number in name[1].split("-")[1:]], name[0]) for name in found)

    def chain(self, generation: Generation) -> Chain:
        """Segments may overlap, since one whose upload seemed to fail is written again with what came since."""
        bases, logs = self.streams(generation, "base"), self.streams(generation, "log")
        if not bases:
            return Chain(None, [], 0, [name for _, name in logs])
        [through], base = bases[-1]
        segments, cut_off = [], []
        for (after, end), name in logs:
            if after > through:
                cut_off.append(name)
            elif end > through:
                segments.append(name)
                through = end
        return Chain(base, segments, through, cut_off)

    def is_blank(self, generation: Generation) -> bool:
        """It was claimed, and got no further."""
        return not any(self.chain(generation))

    def next_generation(self, owner: str) -> Generation:
        newest = next(iter(self.generations), None)
        if newest is None:
            return Generation(1, owner)
        if newest.owner != owner:  # by two, so that a machine that has not noticed yet cannot draw level
            return Generation(newest.number + 2, owner)
        return newest if self.is_blank(newest) else Generation(newest.number + 1, owner)

    def archive(self, generation: Generation) -> str | None:
        return next((name for _, name in reversed(self.streams(generation, "archive"))), None)

    def needless(self, current: Generation, kept: Collection[str], oldest_kept_at: float) -> list[str]:
        """Manifests come first. An older generation stays while a snapshot is kept that it could be replayed onto."""
        chain = self.chain(current)
        needed = {current.name("claim"), chain.base, *chain.segments, *chain.cut_off, self.archive(current)}
        last_written: dict[str, float] = {}
        for name, at in self.objects.items():
            folder = name.rpartition("/")[0]
            last_written[folder] = max(at, last_written.get(folder, 0))
        older = {f"journal/{generation}" for generation in self.generations if generation < current}

        def is_needless(name: str) -> bool:
            folder, stream = name.rpartition("/")[0], re.sub(r"\.\d+$", "", name)
            if folder == f"journal/{current}":
                # The pieces of a segment that is being written at this moment belong to no stream yet.
                under_way = "/log-" in stream and int(stream.rpartition("-")[2]) > chain.through
                return stream not in needed and not under_way
            if folder.startswith("snapshots/"):
                return folder.removeprefix("snapshots/") not in kept
            return folder in older and last_written[folder] < oldest_kept_at

        return sorted(filter(is_needless, self.objects), key=lambda name: not name.endswith("/manifest"))
