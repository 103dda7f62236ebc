"""The bank as its files show it, and who else is in it."""

import asyncio
import os
import time
from pathlib import Path
from typing import Literal, NamedTuple

from fleetmem.host import durable
from fleetmem.host.bank import census, locks
from fleetmem.host.layout import BankFiles
from fleetmem.host.system import processes
from fleetmem.protocol.observation import Process
from fleetmem.protocol.report import BankFacts, Obstacle
from fleetmem.protocol.spec import HostSpec, Mode, SidecarSpec
from fleetmem.protocol.wire import Wire

_COUNTING_SHARE = 0.01


class Label(Wire):
    """What last opened the stores. It lies among them, so a snapshot carries it."""

    format: Literal[1] = 1
    version: str
    collection: str
    embedder_model: str  # Chroma's files do not say which model made the vectors
    has_graph: bool


class _Count(NamedTuple):
    stamps: object
    facts: BankFacts
    next_due: float


class BankOnDisk:
    def __init__(self, data_dir: str) -> None:
        self.files = BankFiles(data_dir)
        self._last: _Count | None = None

    async def facts(self, *, amid_writes: bool = False) -> BankFacts:
        """Counted again only when the files have changed.

        Chroma's writes wait for a count, which takes a second for 100,000 rows. Amid writes, where any count is
        soon out of date, counting gets only a share of the time, however often it is asked for.
        """
        stamps, last = (_stamp(self.files.record), _stamp(self.files.label)), self._last
        holds = last and (last.stamps == stamps or (amid_writes and time.monotonic() < last.next_due))
        if not (last and holds and stamps[0]) or last.facts.error:
            last = self._last = await asyncio.to_thread(self._count, stamps)
        return last.facts

    def _count(self, stamps: object) -> _Count:
        started = time.thread_time()
        facts = BankFacts(**census.facts(str(self.files.folder)))
        return _Count(stamps, facts, time.monotonic() + (time.thread_time() - started) / _COUNTING_SHARE)

    async def awaits_upgrade(self, spec: SidecarSpec) -> bool:
        """True if something other than this fleetmem-run version has written it."""
        facts = await self.facts()
        return facts.version != spec.version and any(collection.rows for collection in facts.collections)

    def size(self) -> int:
        files = (Path(folder, name) for folder, _, names in os.walk(self.files.stores) for name in names)
        return sum(stamp[1] for stamp in map(_stamp, files) if stamp)

    def write_label(self, spec: HostSpec) -> None:
        sidecar = spec.sidecar
        text = Label(
            version=sidecar.version,
            collection=sidecar.chroma_collection,
            embedder_model=sidecar.embedder.model,
            has_graph=sidecar.mode is Mode.ULTRA or self.files.kuzu.exists(),
        ).model_dump_json()
        if not self.files.label.exists() or self.files.label.read_text() != text:
            durable.write_file(self.files.label, text)

    def lock_holder(self, own_pid: int | None) -> Obstacle | None:
        pid = locks.holder(str(self.files.folder))
        if pid in (None, own_pid):
            return None
        return Obstacle(check="sidecar", message=f"{Process(**processes.describe(pid))} holds Kuzu's lock")

    def intruder(self, own_pid: int | None) -> Obstacle | None:
        """Another process in the stores. Chroma has no lock, and two writers damage it."""
        for pid in locks.writers(str(self.files.folder)):
            if pid not in (own_pid, os.getpid()):
                return Obstacle(
                    check="sidecar", message=f"{Process(**processes.describe(pid))} has the bank open"
                )
        return self.lock_holder(own_pid)


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns
