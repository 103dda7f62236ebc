"""Brings a replica's content into `recovery/` under a host's root, and says how far it reaches."""

import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from fleetmem.host import durable
from fleetmem.host.archive.store import archive_file
from fleetmem.host.layout import Layout
from fleetmem.node.journal import shipping
from fleetmem.node.journal.effects import layout_of
from fleetmem.node.journal.journal import Journal
from fleetmem.node.journal.moves import SPEC_DUE
from fleetmem.node.journal.recovery import park_undelivered
from fleetmem.node.replica import parcels
from fleetmem.node.replica.contents import Contents, Generation, snapshot_part
from fleetmem.node.replica.errors import DamagedError, ReplicaError
from fleetmem.node.replica.store import Store
from fleetmem.protocol.replica import Fetch, Fetched
from fleetmem.protocol.requests import RestorePlan
from fleetmem.protocol.spec import CANARY_USER, HostSpec, namespace_name
from fleetmem.protocol.windows import Outcome, Snapshot
from fleetmem.snapshots.folder import SnapshotError, SnapshotFolder
from fleetmem.snapshots.retention import to_restore

# The lost host may have given out later numbers, which a controller or a copy still holds.
_NUMBERS_SKIPPED = 1_000_000


class Fetcher:
    def __init__(self, store: Store, contents: Contents, spec: HostSpec, request: Fetch) -> None:
        self._store = store
        self._contents = contents
        self._spec = spec
        self._request = request
        self._own = Layout(request.root)
        self._stage = Layout(self._own.recovery)
        self._notes: list[str] = []
        self._gaps: list[str] = []

    def fetch(self) -> Fetched:
        shutil.rmtree(self._stage.root, ignore_errors=True)
        self._stage.root.mkdir(parents=True)
        filled = [each for each in self._contents.generations if not self._contents.is_blank(each)]
        generation = next((each for each in filled if self._request.generation in (None, each.number)), None)
        if generation is None and self._request.generation is not None:
            known = ", ".join(str(each.number) for each in filled) or "none"
            raise ReplicaError(f"{self._store.bucket.url} has no such generation. It has: {known}")
        up_to = self._journal(generation)
        journal = Journal(self._stage.journal)
        try:
            self._require_own_agents(journal)
            plan = self._snapshot(journal)
            if (
                plan.other_journal
                and generation
                and (earlier := [each for each in filled if each < generation])
            ):
                self._gaps.append(f"An earlier journal may hold it: --generation {earlier[0].number}.")
            counts = journal.review.counts()
            _hand_over(journal)
        finally:
            journal.database.close()
        hermes = self._hermes()
        fetched = Fetched(
            plan=plan,
            up_to=max(up_to, plan.snapshot.taken_at),
            undelivered=counts["queued"] + counts["parked"],
            archive=self._archive(),
            hermes=tuple(sorted(folder.name for folder in self._stage.root.glob("hermes/*"))),
            hermes_at=hermes,
            notes=tuple(self._notes),
            gaps=tuple(self._gaps),
        )
        if self._gaps and not self._request.partial:
            raise DamagedError(
                f"only part can come back. {' '.join(self._gaps)} To take the rest all the same, add --partial"
            )
        durable.sync_tree(self._stage.root)
        return fetched

    def _journal(self, generation: Generation | None) -> float:
        """Returns the time up to which it is whole. A journal that the host still has is the better one."""
        if self._own.journal.exists():
            parcels.copy_database(self._own.journal, self._stage.journal)
            return time.time()
        chain = self._contents.chain(generation) if generation else None
        try:
            if chain is None or chain.base is None:
                raise DamagedError(f"{self._store.bucket.url} has no base of the journal")
            self._download(chain.base, self._stage.journal)
        except DamagedError as error:
            self._gaps.append(f"{error}, so no write after the snapshot comes back.")
            return 0.0
        up_to = self._contents.objects[chain.base]
        with closing(sqlite3.connect(self._stage.journal)) as db:
            db.executescript(
                "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON"
            )
            try:
                for name in chain.segments:
                    up_to = shipping.apply_segment(db, self._store.reading(name)) or up_to
                if chain.cut_off:
                    raise DamagedError(
                        f"the segment before {self._store.bucket.url}/{chain.cut_off[0]} is missing"
                    )
            except DamagedError as error:
                last = max(self._contents.objects[name] for name in [*chain.segments, *chain.cut_off])
                self._gaps.append(
                    f"{error}, so the journal comes back up to {_time(up_to)}, and its writes and deletes "
                    f"from then until {_time(last)} do not."
                )
        return up_to

    def _require_own_agents(self, journal: Journal) -> None:
        """Two fleets may each have a host of this name."""
        rows = journal.database.rows(
            "SELECT DISTINCT user_id, agent_id FROM writes WHERE state = 'stored' AND agent_id NOT NULL"
            " AND user_id != ?",
            CANARY_USER,
        )
        if rows and not any(self._spec.agent_in(*ids) for ids in rows):
            raise ReplicaError(
                f"{self._store.bucket.url} is another host's replica: it holds the memories of "
                f"{', '.join(namespace_name(*ids) for ids in rows[:3])}, and no agent of {self._spec.name} "
                "has those ids. Correct the `url`, or the agents' `user_id` and `agent_id`"
            )

    def _snapshot(self, journal: Journal) -> RestorePlan:
        """An older one serves as well as the newest, for as long as the journal reaches back to it."""
        candidates, faults, folder = list[Snapshot](), list[str](), SnapshotFolder(self._stage.snapshots)
        for snapshot_id in self._contents.snapshot_ids:
            try:
                if self._request.snapshot in (None, snapshot_id):
                    candidates.append(parcels.read_manifest(self._store, snapshot_id))
            except DamagedError as error:
                faults.append(str(error))
        candidates.sort(key=lambda snapshot: snapshot.taken_at, reverse=True)
        while snapshot := self._best(journal, candidates):
            candidates.remove(snapshot)
            try:
                parcels.fetch_snapshot(self._store, snapshot, folder)
            except (DamagedError, SnapshotError) as error:
                folder.discard_drafts()
                faults.append(str(error).rstrip("."))
                continue
            if _is_ahead(snapshot, journal):
                with journal.database.transaction() as db:
                    park_undelivered(db)
            replay = journal.timeline.plan(
                snapshot, replay=True, until=None, layout=layout_of(self._spec.sidecar), as_it_was=True
            )
            plan = journal.describe(snapshot, replay, as_it_was=True)
            if plan.other_journal and not self._gaps:
                self._gaps.append(
                    f"{''.join(f'{fault}. ' for fault in faults)}The journal does not lead on from snapshot "
                    f"{snapshot.id}, so what was stored or deleted after {_time(snapshot.taken_at)} may be lost."
                )
            else:
                self._notes += [f"{fault}. Snapshot {snapshot.id} is taken instead." for fault in faults]
            return plan
        which = f"snapshot {self._request.snapshot}" if self._request.snapshot else "snapshot"
        raise DamagedError(
            f"{self._store.bucket.url} holds no whole {which}{''.join(f'; {fault}' for fault in faults)}. "
            "If you have a copy, add `--from FOLDER`"
        )

    def _best(self, journal: Journal, candidates: list[Snapshot]) -> Snapshot | None:
        """Where the journal breaks off, a snapshot from beyond its end holds more."""
        ahead = next((s for s in candidates if self._gaps and _is_ahead(s, journal)), None)
        return ahead or journal.timeline.to_recover(candidates) or to_restore(candidates)

    def _hermes(self) -> float | None:
        """The newest that there are. Returns when they were sent."""
        folder = self._stage.root / "hermes"
        for snapshot_id in sorted(self._contents.snapshot_ids, reverse=True) if self._request.hermes else ():
            try:
                parcels.unpack(self._store.reading(name := snapshot_part(snapshot_id, "hermes")), folder)
            except DamagedError as error:
                shutil.rmtree(folder)
                self._gaps.append(f"{error}, so Hermes's files do not come back as they were then.")
            else:
                if any(folder.iterdir()):
                    return self._contents.objects[name]
        return None

    def _archive(self) -> bool:
        name = next(filter(None, map(self._contents.archive, self._contents.generations)), None)
        try:
            if name:
                self._download(name, archive_file(str(self._stage.root)))
        except DamagedError as error:
            self._gaps.append(f"{error}, so the archive does not come back.")
            return False
        return name is not None

    def _download(self, name: str, target: Path) -> None:
        try:
            with target.open("wb") as file:
                shutil.copyfileobj(self._store.reading(name), file)
        except DamagedError:
            target.unlink()
            raise


def _is_ahead(snapshot: Snapshot, journal: Journal) -> bool:
    return (
        snapshot.journal_id == journal.database.id and snapshot.journal_position > journal.timeline.position
    )


def _hand_over(journal: Journal) -> None:
    """Readies the journal for a node that has nothing else of the lost host."""
    lost = {"outcome": Outcome.FAILED, "ok": False, "reason": "the host was lost during the window"}
    for record in journal.history.unfinished_windows():
        journal.history.save_window(
            record.model_copy(update={"ended": time.time()} | ({} if record.outcome else lost))
        )
    with journal.database.transaction() as db:
        db.execute("DELETE FROM notes WHERE key = ?", (SPEC_DUE,))
        for table in ("changes", "events"):
            db.execute(
                "INSERT INTO sqlite_sequence SELECT ?1, 0 WHERE ?1 NOT IN (SELECT name FROM sqlite_sequence)",
                (table,),
            )
            db.execute("UPDATE sqlite_sequence SET seq = seq + ? WHERE name = ?", (_NUMBERS_SKIPPED, table))


def _time(moment: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(moment))
