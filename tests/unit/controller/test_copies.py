"""The copies catch up with a host's snapshots, and no empty one displaces a full one."""

from types import SimpleNamespace

import pytest

from fleetmem.controller.transport.base import LocalTransport
from fleetmem.controller.transport.link import NodeLink
from fleetmem.controller.windows import copies
from fleetmem.protocol.requests import Snapshots
from fleetmem.protocol.windows import Retention
from fleetmem.snapshots.folder import SnapshotFolder
from fleetmem.snapshots.retention import to_keep
from tests.support.banks import snapshot_on

KEEP = Retention(daily=2, weekly=0)


class Site(NodeLink):
    """A host with snapshots, and a backup policy that copies them."""

    def __init__(self, folder):
        super().__init__(SimpleNamespace(name="atlas", root=str(folder / "root")), LocalTransport())
        self.on_host, self.copies = (
            SnapshotFolder(folder / "root/snapshots"),
            SnapshotFolder(folder / "copies/atlas"),
        )
        policies = SimpleNamespace(backup=SimpleNamespace(to="copies", keep=KEEP))
        self.inventory = SimpleNamespace(path=folder / "inventory.yaml", policies=policies)

    def call(self, _):
        return Snapshots(folder="", snapshots=self.on_host.snapshots())

    def copied(self):
        copies.copy_missing(self, self.inventory)
        return [snapshot.id for snapshot in self.copies.snapshots()]


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_every_snapshot_that_would_be_kept_is_copied_and_a_damaged_one_holds_up_no_other(site):
    for age, name in enumerate(("damaged", "repair", "old")):
        snapshot_on(site.on_host.folder, name, ["sam"], days_ago=age)
    (site.on_host.stores("damaged") / "vector_db/chroma.sqlite3").write_bytes(b"rot")

    with pytest.raises(copies.NotCopiedError, match="snapshot damaged was not copied"):
        site.copied()

    assert {folder.name for folder in site.copies.folder.iterdir()} == {"repair", "old"}


def test_empty_snapshots_push_no_full_one_off_the_host_or_out_of_the_copies(site):
    snapshot_on(site.on_host.folder, "full", ["sam"], days_ago=9)
    for age in range(3):
        snapshot_on(site.on_host.folder, f"empty-{age}", days_ago=age)

    assert [s.id for s in to_keep(site.on_host.snapshots(), KEEP)] == ["empty-0", "empty-1", "full"]
    assert site.copied() == ["empty-0", "empty-1", "full"]


def test_the_last_copy_of_a_lost_bank_outlasts_those_of_the_bank_that_was_started_in_its_place(site):
    snapshot_on(site.copies.folder, "lost", ["sam"], days_ago=9, journal="old")
    for age in range(3):
        snapshot_on(site.on_host.folder, f"new-{age}", ["sam"], days_ago=age)

    assert site.copied() == ["new-0", "new-1", "lost"]


@pytest.mark.parametrize(("journal", "chosen"), [("another", "full"), ("j", "empty")])
def test_a_restore_takes_an_empty_copy_only_if_the_memories_were_deleted(site, journal, chosen):
    snapshot_on(site.copies.folder, "full", ["sam"], days_ago=1)
    snapshot_on(site.copies.folder, "empty", journal=journal)

    assert copies.find(site.copies.folder, "atlas", None, None)[0].id == chosen
