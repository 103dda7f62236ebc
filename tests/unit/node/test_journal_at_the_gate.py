import asyncio
import threading
from types import SimpleNamespace

import pytest

from fleetmem.node.control.journal import JournalRequests
from fleetmem.node.gate.admission import RefusedError
from fleetmem.node.gate.intake import Intake
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.protocol.requests import ListWrites
from fleetmem.protocol.writes import WriteKind
from tests.support.journals import add
from tests.support.reports import host_spec


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.db")


@pytest.mark.parametrize(
    ("found", "goes_at_once"), [({"owner": ("busy", "a")}, False), ({"unowned": True}, True)]
)
def test_an_edit_that_the_bank_has_placed_holds_up_no_other_user(journal, found, goes_at_once):
    backlog = journal.queue.accept(add("busy"), 1)
    edit = journal.queue.accept(NewWrite(kind=WriteKind.DELETE, body={}, memory_id="m", **found), 2)
    other = journal.queue.accept(add("other"), 3)
    assert journal.queue.heads() == [backlog, *[edit] * goes_at_once, other]


def test_the_gate_stops_saying_that_it_refuses_once_the_refused_write_would_fit(journal):
    intake = Intake(journal.queue, courier=None, redactor=None)
    journal.queue.size_limit = journal.database.size + 50_000
    with pytest.raises(RefusedError):
        intake.journal(add("a", "x" * 100_000))
    assert "limit" in intake.refusing

    journal.queue.size_limit *= 2
    pages = journal.database.value("PRAGMA page_count")
    journal.database.rows(f"PRAGMA max_page_count = {pages}")  # a quota, which free space does not show
    assert "full" in intake.refusing

    journal.database.rows(f"PRAGMA max_page_count = {pages * 10}")
    assert intake.refusing is None and intake.refusals.count == 1


async def test_writes_are_listed_a_page_at_a_time(journal):
    ids = [journal.queue.accept(add("a"), number).id for number in range(5)]
    ask = JournalRequests(SimpleNamespace(journal=journal, spec=host_spec()), None).handlers[ListWrites]

    first = await ask(ListWrites(limit=3))
    last = await ask(ListWrites(limit=3, after=first.next))

    assert [[write.id for write in page.writes] for page in (first, last)] == [ids[:3], ids[3:]]
    assert last.next is None and len((await ask(ListWrites())).writes) == 5


async def test_a_long_read_sees_one_moment_and_lets_the_gate_write_meanwhile(journal):
    begun, written = threading.Event(), threading.Event()

    def read():
        before = journal.review.entries()
        begun.set()
        assert written.wait(10)
        return before, journal.review.entries()

    reading = asyncio.create_task(journal.database.in_thread(read))
    assert await asyncio.to_thread(begun.wait, 10)
    journal.queue.accept(add("a"), 1)
    written.set()

    assert await reading == ([], [])
    with pytest.raises(JournalError, match="readonly"):
        await journal.database.in_thread(lambda: journal.database.set_note("key", "value"))
