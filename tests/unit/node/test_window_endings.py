"""A window that fails holds up nobody, and claims no more about the bank than it knows."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from fleetmem.errors import FleetmemError
from fleetmem.node.bank.on_disk import BankOnDisk
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.journal import Journal
from fleetmem.node.window.controller import WindowController
from fleetmem.node.window.swap import Swap
from fleetmem.protocol.windows import WindowKind
from fleetmem.snapshots.folder import SnapshotFolder


async def yes(*_, **__):
    return True


def full_disk(*_):
    raise JournalError("database or disk is full")


@pytest.fixture
def parts(tmp_path):
    journal, nothing = Journal(tmp_path / "journal.db"), contextlib.nullcontext
    supervisor = SimpleNamespace(
        bank=BankOnDisk(str(tmp_path)), runner=None, taken_over=nothing, stop=yes, ensure_runner=yes
    )
    courier = SimpleNamespace(held=nothing, until=yes, settled=True)
    yield SimpleNamespace(
        journal=journal, supervisor=supervisor, courier=courier, shelf=SnapshotFolder(tmp_path / "snapshots")
    )
    journal.database.close()


async def test_a_window_that_cannot_open_gives_up_its_claim_at_once(parts, monkeypatch):
    keeper = WindowController(parts)
    keeper.claim("w")
    monkeypatch.setattr(parts.journal.history, "save_window", full_disk)

    with pytest.raises(JournalError):
        keeper.open("w", WindowKind.BACKUP, yes)

    assert not keeper.busy


async def test_other_hosts_do_not_wait_for_a_window_whose_end_cannot_be_recorded(parts, monkeypatch):
    keeper, tried = WindowController(parts), asyncio.Event()
    keeper.open("w", WindowKind.BACKUP, yes)
    monkeypatch.setattr(parts.journal.history, "save_window", lambda _: full_disk(tried.set()))

    await tried.wait()

    assert not keeper.busy and "disk is full" in keeper.unrecorded.reason
    keeper.task.cancel()


@pytest.mark.parametrize(("undo_fails", "words"), [(False, "is as it was"), (True, "may have changed")])
async def test_a_failed_restore_says_that_the_bank_is_as_it_was_only_if_it_was_put_back(
    parts, monkeypatch, undo_fails, words
):
    async def fails_after_the_switch(window):
        window.swap.replaced.mkdir()
        raise FleetmemError("the new bank does not open")

    if undo_fails:
        monkeypatch.setattr(Swap, "switch_back", full_disk)
    keeper = WindowController(parts)

    window = keeper.open("w", WindowKind.RESTORE, fails_after_the_switch)
    await keeper.task

    assert not window.record.ok and words in window.record.bank_afterwards
