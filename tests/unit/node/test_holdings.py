"""The node knows what its bank must hold, whatever else was lost with it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from fleetmem.host.layout import BankFiles, Layout
from fleetmem.node.bank.holdings import Holdings
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.protocol.spec import CANARY_USER
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.banks import snapshot_on, write_chroma
from tests.support.reports import host_spec

SIDECAR = host_spec(sidecar__mode="lite").sidecar


class Host:
    def __init__(self, root):
        self.layout, self.bank = Layout(root), BankOnDisk(str(root / "bank"))
        self.journal = Journal(self.layout.journal)

    def holds(self, *users):
        write_chroma(self.bank.files, *users)

    def begins(self, kind):
        entry = self.journal.queue.accept(NewWrite(kind=kind, body={}, user_id="sam", agent_id="ops"), 0)
        self.journal.queue.begin(entry, "attempt")
        return entry

    def stores(self, kind):
        self.journal.queue.finish(self.begins(kind), WriteState.STORED, (), None)

    def loses_journal(self):
        self.journal.database.close()
        self.layout.journal.unlink()
        self.journal = Journal(self.layout.journal)

    @property
    def holdings(self):
        """As a node that has just started has them."""
        return Holdings(self.layout, self.journal.database)

    async def loss(self):
        return await self.holdings.loss(self.bank, SIDECAR)


@pytest.fixture
def host(tmp_path):
    made = Host(tmp_path)
    yield made
    made.journal.database.close()


def drop_collection(bank: BankFiles):
    with closing(sqlite3.connect(bank.chroma)) as db, db:
        db.execute("DELETE FROM collections")


@pytest.mark.parametrize(
    "lose",
    [
        lambda bank: shutil.rmtree(bank.folder),
        lambda bank: bank.chroma.write_bytes(b""),
        write_chroma,
        drop_collection,
    ],
    ids=["removed", "cut to nothing", "emptied", "collection dropped"],
)
async def test_an_adopted_bank_is_missed_before_its_first_write_even_if_the_journal_went_with_it(host, lose):
    host.holds("sam")
    assert await host.loss() is None

    lose(host.bank.files)
    host.loses_journal()

    assert "held memories" in await host.loss()


async def test_a_lite_write_arms_the_guard_before_anyone_has_looked_at_the_bank(host):
    assert await host.loss() is None
    host.stores(WriteKind.ADD)
    assert "is gone" in await host.loss()

    host.holdings.note_write(host.bank, SIDECAR)
    host.loses_journal()

    assert "is gone" in await host.loss()
    host.holdings.start_empty()
    assert await host.loss() is None


@pytest.mark.parametrize("delete", [Host.stores, Host.begins])
async def test_deleting_everything_is_no_loss_even_if_the_node_died_before_it_recorded_that(host, delete):
    host.holds("sam")
    await host.loss()
    delete(host, WriteKind.DELETE_ALL)
    host.holds()

    assert await host.loss() is None


async def test_a_delete_that_left_memories_does_not_excuse_their_loss(host):
    host.holds("sam")
    host.stores(WriteKind.DELETE_ALL)
    await host.loss()
    host.holds()

    assert "is empty" in await host.loss()


async def test_neither_a_canary_nor_a_write_that_is_taken_back_counts_as_a_memory(host):
    host.holds(CANARY_USER)
    await host.loss()
    entry = host.begins(WriteKind.ADD)
    host.holds("sam")
    await host.loss()
    host.journal.queue.put_back(entry, "undone", spent=False)
    host.holds()

    assert await host.loss() is None


@pytest.mark.parametrize("witness", ["note", "snapshot", "damaged record"])
async def test_a_host_without_a_sound_record_is_judged_by_what_else_it_has(host, witness):
    if witness == "note":
        host.journal.database.set_note("filled collection", f"{host.bank.files.folder}/agent_memories_256")
    elif witness == "snapshot":
        snapshot_on(host.layout.snapshots, "takeover", users=["sam"])
    else:
        host.layout.holdings.write_text("{")

    assert "is gone" in await host.loss()
