"""Counting a bank holds up its writes, so reports during a stream of them share a count."""

from types import SimpleNamespace

import pytest

from fleetmem.host.bank import census
from fleetmem.node.bank import on_disk
from tests.support.banks import write_chroma


@pytest.fixture
def clock(monkeypatch):
    """Each count takes one of its seconds."""
    clock, count = SimpleNamespace(now=0.0), census.facts

    def slow_count(folder):
        clock.now += 1
        return count(folder)

    clock.monotonic = clock.thread_time = lambda: clock.now
    monkeypatch.setattr(on_disk, "time", clock)
    monkeypatch.setattr(census, "facts", slow_count)
    return clock


@pytest.fixture
def bank(tmp_path, clock):
    return on_disk.BankOnDisk(str(tmp_path))


async def rows_after(bank, users, **options):
    write_chroma(bank.files, *users)
    return (await bank.facts(**options)).collections[0].rows


async def test_amid_writes_a_count_serves_a_hundred_times_as_long_as_it_took(bank, clock):
    assert await rows_after(bank, "a", amid_writes=True) == 1
    clock.now += 99
    assert await rows_after(bank, "ab", amid_writes=True) == 1
    clock.now += 2
    assert await rows_after(bank, "abc", amid_writes=True) == 3


async def test_once_the_writes_are_over_the_count_is_exact(bank):
    await rows_after(bank, "a", amid_writes=True)
    await rows_after(bank, "ab", amid_writes=True)
    assert (await bank.facts()).collections[0].rows == 2


async def test_neither_a_lost_bank_nor_a_failed_count_waits_for_the_next_count(bank):
    await rows_after(bank, "a", amid_writes=True)
    bank.files.chroma.unlink()
    assert not (await bank.facts(amid_writes=True)).collections
    bank.files.chroma.write_text("not a database" * 100)
    assert (await bank.facts()).error
    assert await rows_after(bank, "ab", amid_writes=True) == 2
