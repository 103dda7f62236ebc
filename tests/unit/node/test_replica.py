"""The replica in a folder, beside a real journal: what is shipped comes back row for row."""

import contextlib
import random
import shutil
import sqlite3

import pytest

from fleetmem.host.layout import Layout
from fleetmem.host.node.recovery import allow_takeover
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.replica import store as streams
from fleetmem.node.replica.__main__ import run
from fleetmem.node.replica.contents import Contents, Generation
from fleetmem.node.replica.errors import DamagedError, ReplicaError, SupersededError
from fleetmem.node.replica.maintenance import Maintenance
from fleetmem.node.replica.record import Record
from fleetmem.node.replica.shipper import Shipper
from fleetmem.node.replica.store import Store
from fleetmem.protocol.replica import Fetch, ReplicaJob
from fleetmem.protocol.spec import Retention
from fleetmem.protocol.windows import WindowRecord
from fleetmem.protocol.writes import WriteState
from fleetmem.snapshots.folder import SnapshotFolder, checksums
from tests.support.journals import snapshot_of
from tests.support.reports import host_spec


class Machine:
    def __init__(self, root, spec):
        self.layout, self.spec, self.taken = Layout(root), spec, 0
        self.layout.create()
        self.start()

    def start(self):
        self.journal, self.record = Journal(self.layout.journal), Record(self.layout.replica)
        self.store, shipping = Store(self.spec, str), self.journal.shipping
        self.shipper = Shipper(self.store, self.layout, shipping, self.record)
        self.maintenance = Maintenance(
            self.store, self.shipper, self.layout, shipping, self.record, Retention(daily=2, weekly=0)
        )

    def write(self, text="text"):
        return self.journal.queue.accept(
            NewWrite(kind="add", body={"data": text}, user_id="sam-ops", agent_id="ops"), 1.0
        )

    def store_one(self, text="text"):
        self.journal.queue.finish(self.write(text), WriteState.STORED, [], None)

    def snapshot(self):
        self.taken += 1
        name, folder = f"{self.layout.root.name}-{self.taken}", SnapshotFolder(self.layout.snapshots)
        folder.draft(name).mkdir(parents=True)
        (folder.draft(name) / "store").write_text(name)
        facts = {"taken_at": 1e9 + self.taken, "checksums": checksums(folder.draft(name)), "filled": True}
        folder.seal(snapshot_of(self.journal, name).model_copy(update=facts))
        return name

    async def level(self, read_all=False):
        await self.shipper.step()
        needed = self.journal.timeline.to_recover(SnapshotFolder(self.layout.snapshots).snapshots())
        await self.maintenance.step(self.shipper.generation, needed, read_all=read_all)
        await self.shipper.step(everything=True)


@pytest.fixture
def nas(tmp_path):
    (tmp_path / "nas").mkdir()
    return tmp_path / "nas/atlas"


@pytest.fixture
def spec(nas):
    return host_spec(replica={"url": str(nas.parent)})


@pytest.fixture
async def machine(tmp_path, spec):
    made = Machine(tmp_path / "old", spec)
    made.snapshot()
    await made.level()
    return made


def fetched(machine, **options):
    root = machine.layout.root.with_name("bare")
    result = run(
        ReplicaJob(spec=machine.spec, secrets={}, fetch=Fetch(root=str(root), hermes=True, **options))
    )
    return result.fetched or result.error, root / "recovery/journal.db"


def rows_in(journal):
    with contextlib.closing(sqlite3.connect(f"file:{journal}?mode=ro", uri=True)) as db:
        rows = {
            t: db.execute(f"SELECT rowid, * FROM {t}").fetchall()
            for t in ("writes", "texts", "changes", "made")
        }
        return rows | {"notes": db.execute("SELECT * FROM notes WHERE key LIKE 'n%' ORDER BY key").fetchall()}


@pytest.mark.parametrize("seed", range(3))
async def test_whatever_happens_to_the_journal_comes_back_row_for_row(machine, seed):
    draw = random.Random(seed)

    def among(state):
        return draw.choice(machine.journal.review.entries([state]) or [None])

    for _ in range(80):
        journal = machine.journal
        match draw.choice(
            ["write"] * 3 + ["finish", "park", "retry", "delete", "note", "ship", "snapshot", "restart"]
        ):
            case "write":
                machine.write("é" * draw.randrange(99))
            case "finish" if entry := among("queued"):
                journal.queue.finish(entry, WriteState.STORED, [], None)
            case "park" if entry := among("queued"):
                journal.queue.park(entry, "why", None, spent=True)
            case "retry" if entry := among("parked"):
                journal.review.retry(entry)  # which gives it another rowid
            case "delete" if entry := among("stored"):
                journal.database.rows("DELETE FROM writes WHERE id = ?", entry.id)
            case "note":
                journal.database.set_note(key := f"n{draw.randrange(2)}", "value")
                journal.database.rows("DELETE FROM notes WHERE key = ? AND ?", key, draw.randrange(2))
            case "ship":
                await machine.shipper.step()
            case "snapshot":
                machine.snapshot()
                await machine.level()
            case "restart":
                journal.database.close()
                machine.start()
    await machine.level()

    found, journal = fetched(machine)
    assert rows_in(journal) == rows_in(machine.layout.journal) and not found.gaps
    assert machine.shipper.generation.number == 1 and machine.record.now.mended is None


@pytest.mark.parametrize("mishap", ["vacuum", "older copy", "deleted"])
async def test_a_journal_whose_history_breaks_begins_a_new_generation(machine, mishap, tmp_path):
    machine.write()
    machine.journal.database.close()
    shutil.copytree(machine.layout.root, tmp_path / "earlier")
    machine.start()
    machine.write("later")
    await machine.level()
    if mishap == "deleted":
        machine.layout.journal.unlink()
    elif mishap == "vacuum":
        machine.journal.database.rows("VACUUM")
    else:  # the whole disk, so that nothing on it knows
        machine.journal.database.close()
        shutil.copytree(tmp_path / "earlier", machine.layout.root, dirs_exist_ok=True)
        machine.start()
    for _ in range(3):
        machine.write("last")
    await machine.level()

    assert machine.shipper.generation.number == 2
    causes = [loss.cause for loss in machine.journal.database.losses.unacknowledged()]
    assert any("recover --generation 1" in cause for cause in causes) == (mishap == "older copy")
    assert rows_in(fetched(machine)[1]) == rows_in(machine.layout.journal)


async def test_only_the_operator_lets_another_machine_write_and_then_the_old_one_stops(
    machine, nas, tmp_path
):
    with pytest.raises(SupersededError):
        await Machine(tmp_path / "stranger", machine.spec).level()
    allow_takeover(str(tmp_path / "new"))
    new = Machine(tmp_path / "new", machine.spec)
    new.write("new")
    await new.level()
    machine.write("old")
    await machine.shipper.step()  # it has not looked yet

    for _ in range(3):
        machine.snapshot()
    with pytest.raises(SupersededError):
        await machine.level()
    assert not (nas / "snapshots/old-4").exists() and (nas / "snapshots/old-1").exists()
    assert rows_in(fetched(new)[1]) == rows_in(new.layout.journal)


async def test_snapshots_and_segments_are_pruned_and_erased_text_goes_with_them(machine, nas):
    machine.store_one("hunter2")
    await machine.level()
    machine.journal.database.rows("DELETE FROM texts")
    for _ in range(3):
        machine.store_one()
        machine.snapshot()
        await machine.level()

    assert sorted(folder.name for folder in nas.glob("snapshots/*")) == ["old-3", "old-4"]
    names = [name for name in machine.store.survey().objects if "/base" in name or "/log" in name]
    assert sum("/base" in name for name in names) == 1
    assert not any(b"hunter2" in machine.store.reading(name).read() for name in names)


@pytest.mark.parametrize("harm", ["rot", "remove"])
@pytest.mark.parametrize(
    "part",
    [
        "journal/*/base-*",
        "journal/*/log-*",
        "snapshots/*/stores",
        "snapshots/*/manifest",
        "snapshots/*/hermes",
        "replica.json",
    ],
)
async def test_what_is_damaged_stops_a_fetch_and_is_written_again_once_it_is_read_back(
    machine, nas, part, harm
):
    for _ in range(2):
        machine.store_one()
        await machine.shipper.step()
    victim = min(nas.glob(part))
    victim.unlink() if harm == "remove" else victim.write_bytes(victim.read_bytes()[:-9] + bytes(9))
    assert isinstance(fetched(machine)[0], str)

    await machine.level(read_all=True)
    await machine.level()

    assert machine.record.now.mended and machine.maintenance.read_back_at(machine.shipper.generation, "old-1")
    assert rows_in(fetched(machine)[1]) == rows_in(machine.layout.journal)


async def test_an_older_snapshot_makes_up_for_a_damaged_one(machine, nas):
    machine.store_one()
    machine.snapshot()
    await machine.level()
    (nas / "snapshots/old-2/stores").write_bytes(b"rot")
    found, _ = fetched(machine)
    assert (found.plan.snapshot.id, found.plan.replay, found.gaps) == (
        "old-1",
        1,
        (),
    ) and "damaged" in found.notes[0]


def test_a_stream_of_several_pieces_is_encrypted_and_none_can_be_swapped(nas, monkeypatch):
    monkeypatch.setattr(streams, "PIECE", 10)
    spec = host_spec(replica={"url": str(nas.parent), "passphrase": "env:right"})
    store = Store(spec, str)
    store.write_label()
    for name in "ab":
        with store.writing(name) as out:
            for _ in range(3):
                out.write(b"plain words")
    assert store.reading("a").read() == b"plain words" * 3 and (nas / "a.1").read_bytes().startswith(b"age-")

    shutil.copy(nas / "b.1", nas / "a.1")
    with pytest.raises(DamagedError, match="holds another object"):
        store.read_back("a")
    with pytest.raises(ReplicaError, match="is encrypted, and no"):
        Store(host_spec(replica={"url": str(nas.parent)}), str).survey()


def test_segments_may_overlap_and_a_gap_cuts_the_rest_off():
    generation = Generation(1, "ab")
    logs = [generation.name("log", *span) for span in ((0, 5), (5, 7), (5, 9), (12, 13))]
    chain = Contents(dict.fromkeys([generation.name("base", 6), *logs], 0)).chain(generation)
    assert (chain.segments, chain.through, chain.cut_off) == (logs[1:3], 9, logs[3:])


async def test_a_row_that_moved_or_was_replaced_and_then_went_is_gone_from_the_replica(machine):
    journal, entry = machine.journal, machine.write()
    journal.queue.park(entry, "why", None, spent=True)
    for key in ("n0", "n1"):
        journal.database.set_note(key, "value")
    await machine.level()
    journal.review.retry(journal.review.find(entry.id))
    journal.database.set_note("n0", "another")
    journal.database.rows("DELETE FROM writes")
    journal.database.rows("DELETE FROM notes WHERE key = 'n0'")
    await machine.level()
    assert rows_in(fetched(machine)[1]) == rows_in(machine.layout.journal)


async def test_a_label_that_was_lost_while_the_node_was_down_is_written_again(machine, nas):
    label = (nas / "replica.json").read_bytes()
    (nas / "replica.json").unlink()
    machine.start()
    await machine.level()
    assert (nas / "replica.json").read_bytes() == label


async def test_a_damaged_profile_record_keeps_no_snapshot_out(machine):
    (machine.layout.root / "profiles").mkdir()
    (machine.layout.root / "profiles/ops.json").write_text("{")
    newest = machine.snapshot()
    await machine.level()
    assert (
        "ops.json is damaged" in machine.maintenance.faults[0]
        and fetched(machine)[0].plan.snapshot.id == newest
    )


async def test_a_restore_counts_though_the_journal_is_pruned_and_is_missed_if_its_snapshot_was_not_sent(
    machine, nas
):
    timeline, folder = machine.journal.timeline, SnapshotFolder(machine.layout.snapshots)
    machine.store_one()
    machine.snapshot()
    newer, older = folder.snapshots()
    await machine.level()
    timeline.prune([newer], 0)
    machine.journal.history.save_window(WindowRecord(id="w", kind="restore", started=0, snapshot=older.id))
    timeline.rewind(timeline.plan(older, replay=False, until=None), "w")
    machine.store_one()
    await machine.level()

    found = fetched(machine)[0]
    assert (found.plan.snapshot.id, found.plan.replay, found.gaps) == (older.id, 1, ())
    shutil.rmtree(nas / "snapshots" / older.id)
    assert "does not lead on from snapshot old-2" in fetched(machine)[0]


def test_a_host_without_certificates_can_use_plain_http_and_is_told_why_not_https(monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", "/dev/null")
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    keys = {"url": "s3://bucket", "access_key": "env:ID", "secret_key": "env:KEY"}
    Store(host_spec(replica=keys | {"endpoint": "http://127.0.0.1:9"}), str)
    with pytest.raises(ReplicaError, match="ca-certificates"):
        Store(host_spec(replica=keys | {"endpoint": "https://127.0.0.1:9"}), str)
