"""The slow side of a replica: sends snapshots and the archive, reads everything back in turn, and prunes."""

import time
from collections.abc import Sequence

from fleetmem.host.archive.store import archive_file
from fleetmem.host.erase.needle import Needle
from fleetmem.host.layout import Layout
from fleetmem.node.journal.shipping import Shipping
from fleetmem.node.replica import erasure, parcels
from fleetmem.node.replica.contents import Contents, Generation, snapshot_part
from fleetmem.node.replica.errors import DamagedError, ReplicaError
from fleetmem.node.replica.record import Record
from fleetmem.node.replica.shipper import Shipper
from fleetmem.node.replica.store import Store
from fleetmem.node.replica.threads import in_own_thread
from fleetmem.protocol.spec import Retention
from fleetmem.protocol.windows import Snapshot
from fleetmem.snapshots.folder import SnapshotError, SnapshotFolder
from fleetmem.snapshots.retention import copies_to_keep, to_keep

DAY = 86400.0
_OLDER_SNAPSHOTS_EVERY = 7 * DAY
_MOST_SEGMENTS = 5000  # a recovery reads each one
_RETRY_FAULTS_AFTER = 3600.0


class Maintenance:
    def __init__(
        self,
        store: Store,
        shipper: Shipper,
        layout: Layout,
        journal: Shipping,
        record: Record,
        keep: Retention,
    ) -> None:
        self._store = store
        self._shipper = shipper
        self._layout = layout
        self._journal = journal
        self._record = record
        self._keep = keep
        self._snapshots = SnapshotFolder(layout.snapshots)
        self._scratch = layout.run / "replica-parcel"
        self._seen: object = None  # what the host had when the last round began
        self._next_round = 0.0
        self._archive: tuple[int, str] = (0, "")  # its file's time, and its digest
        self.held: dict[str, Snapshot] = {}  # the replica's snapshots
        self._kept: dict[str, Snapshot] = {}  # those that it should have
        self._unreadable: set[str] = set()
        self._shipped_before = 0  # the listing that is read back
        self.faults: list[str] = []  # what the last round could not mend

    def read_back_at(self, generation: Generation, snapshot_id: str) -> float | None:
        times = [self._record.now.read_back.get(part, 0.0) for part in (str(generation), snapshot_id)]
        return min(times) or None

    async def step(self, generation: Generation, needed: Snapshot | None, *, read_all: bool = False) -> None:
        """`needed` is the snapshot that a recovery would start from. Unless there is work, it makes no request."""
        on_host, archive = self._snapshots.survey()[0], await self._archive_digest()
        seen = (generation, [snapshot.id for snapshot in on_host], needed and needed.id, archive)
        is_long = self._shipper.segments > _MOST_SEGMENTS
        if seen == self._seen and time.time() < self._next_round and not (is_long or read_all):
            return
        self._seen, faults = None, list[str]()
        try:
            await self._shipper.require_newest(generation)
            contents = await self._survey(faults)
            sent = await self._send_snapshots(on_host, needed, faults)
            mark = f"{generation} {archive}"
            if archive and (self._record.now.archive != mark or not contents.archive(generation)):
                await self._send_archive(generation)
                self._record.change(archive=mark)
            # A new base lets the segments go, and with them the text that the journal has pruned or erased.
            if (sent and self._shipper.segments) or is_long:
                await self._shipper.send_base(generation)
                self._record.forget_reading(str(generation))
            self._shipped_before = self._journal.shipped
            contents = await self._shipper.survey()
            if await self._read_back(contents, generation, needed, on_host, faults, read_all):
                await self._prune(contents, generation)
                self._seen = seen
        finally:
            self._scratch.unlink(missing_ok=True)
        self.faults = [*faults, *self._record.now.left_out]
        oldest = self.read_back_at(generation, needed.id if needed else str(generation))
        self._next_round = oldest + DAY if oldest and not faults else time.time() + _RETRY_FAULTS_AFTER

    async def count(self, needle: Needle) -> dict[str, int]:
        return await in_own_thread(erasure.count_in, self._store, await self._shipper.survey(), needle)

    async def erase(self, needle: Needle, generation: Generation, needed: Snapshot) -> None:
        """Only once the new generation and the new snapshot have been read back whole."""
        if needed.id not in self.held or not self.read_back_at(generation, needed.id):
            raise ReplicaError(
                f"the replica lacks the new snapshot, so its older ones stay. {' '.join(self.faults)}"
            )
        await self._shipper.require_newest(generation)
        holding = set(await self.count(needle))
        names = erasure.objects_to_delete(
            await self._shipper.survey(), generation, holding, list(self.held.values()), needed
        )
        self.held = {
            key: held for key, held in self.held.items() if snapshot_part(key, "manifest") not in names
        }
        self._seen = None
        await in_own_thread(self._store.bucket.delete, names)

    async def _archive_digest(self) -> str:
        file = archive_file(str(self._layout.root))
        if file.exists() and (changed := file.stat().st_mtime_ns) != self._archive[0]:
            self._archive = changed, await in_own_thread(parcels.archive_digest, file)
        return self._archive[1] if file.exists() else ""

    async def _survey(self, faults: list[str]) -> Contents:
        contents = await self._shipper.survey()
        listed, on_host = contents.snapshot_ids, {snapshot.id for snapshot in self._snapshots.survey()[0]}
        for gone in self.held.keys() - listed:
            del self.held[gone]
            self._shipper.note_damage(f"snapshot {gone} was missing from {self._store.bucket.url}")
        self._unreadable = set()
        for snapshot_id in set(listed) - self.held.keys():
            try:
                self.held[snapshot_id] = await in_own_thread(parcels.read_manifest, self._store, snapshot_id)
            except DamagedError as error:
                self._unreadable.add(snapshot_id)
                self._note(error, snapshot_id, faults, can_mend=snapshot_id in on_host)
        return contents

    async def _send_snapshots(
        self, on_host: Sequence[Snapshot], needed: Snapshot | None, faults: list[str]
    ) -> bool:
        known = self.held | {snapshot.id: snapshot for snapshot in on_host}
        kept = [*filter(None, [needed]), *copies_to_keep(list(known.values()), self._keep)]
        self._kept, sent = {snapshot.id: snapshot for snapshot in kept}, False
        for snapshot in self._kept.values():
            if snapshot.id in self.held:
                continue
            try:
                await in_own_thread(parcels.send_stores, self._store, snapshot, self._snapshots)
            except SnapshotError as error:
                faults.append(f"on the host, {str(error).rstrip('.')}")
                continue
            # Hermes's files are as they are now, so they go only with the newest.
            root = self._layout.root if snapshot == on_host[0] else None
            left_out = await in_own_thread(parcels.send_hermes, self._store, snapshot.id, root, self._scratch)
            if root:
                self._record.change(left_out=left_out[:3])
            await in_own_thread(parcels.send_manifest, self._store, snapshot)
            self._record.forget_reading(snapshot.id)
            self.held[snapshot.id], sent = snapshot, True
        return sent

    async def _send_archive(self, generation: Generation) -> None:
        name, file = generation.name("archive", time.time_ns()), archive_file(str(self._layout.root))
        await in_own_thread(parcels.send_archive, self._store, name, file, self._scratch)
        await in_own_thread(self._store.read_back, name)

    async def _read_back(
        self,
        contents: Contents,
        generation: Generation,
        needed: Snapshot | None,
        on_host: Sequence[Snapshot],
        faults: list[str],
        read_all: bool,
    ) -> bool:
        """False if something must be sent again."""
        chain, whole = contents.chain(generation), True
        journal = [
            chain.base or generation.name("base"),
            *chain.segments,
            *filter(None, [contents.archive(generation)]),
        ]
        parts = {str(generation): journal}
        for snapshot_id in self._kept.keys() & self.held.keys():
            parts[snapshot_id] = [
                snapshot_part(snapshot_id, part) for part in ("manifest", "stores", "hermes")
            ]
        read = {part: at for part, at in self._record.now.read_back.items() if part in parts}
        for part, names in parts.items():
            every = DAY if part in (str(generation), needed and needed.id) else _OLDER_SNAPSHOTS_EVERY
            if 0 <= time.time() - read.get(part, 0) < every and not read_all:
                continue
            read.pop(part, None)
            try:
                if names is journal and chain.through < self._shipped_before:
                    raise DamagedError(f"part of the journal is missing from {self._store.bucket.url}")
                for name in names:
                    await in_own_thread(self._store.read_back, name)
                read[part] = time.time()
            except DamagedError as error:
                can_mend = names is journal or any(snapshot.id == part for snapshot in on_host)
                self._note(error, part, faults, can_mend=can_mend)
                whole &= not can_mend
                if names is journal:
                    self._journal.break_off()
                elif can_mend:
                    await in_own_thread(
                        self._store.bucket.delete, [name for name in names if name in contents.objects]
                    )
                    del self.held[part]
        self._record.change(read_back=read)
        return whole

    async def _prune(self, contents: Contents, generation: Generation) -> None:
        if not (kept := [snapshot for snapshot in self._kept.values() if snapshot.id in self.held]):
            return
        # Nothing makes way for a snapshot that could not be sent, and one that cannot be read is not judged.
        stay = {*self._kept, *self._unreadable, *(self.held if len(kept) < len(self._kept) else ())}
        # Not the last copy of an earlier journal, which stays for good.
        oldest = min(snapshot.taken_at for snapshot in [kept[0], *to_keep(kept, self._keep)])
        if needless := contents.needless(generation, stay, oldest):
            await self._shipper.require_newest(generation)
            self.held = {key: snapshot for key, snapshot in self.held.items() if key in stay}
            await in_own_thread(self._store.bucket.delete, needless)

    def _note(self, error: DamagedError, part: str, faults: list[str], *, can_mend: bool) -> None:
        if can_mend:
            self._shipper.note_damage(str(error))
        else:
            faults.append(f"{error}, and the host no longer has it. Remove snapshots/{part} from the replica")
