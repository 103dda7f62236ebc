import time

import pytest

from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.protocol.imports import Imported
from fleetmem.protocol.spec import AgentSpec
from fleetmem.protocol.writes import WriteKind, WriteState

OPS = AgentSpec(name="ops", user_id="sam", agent_id="ops")
MEMORIES = [Imported(key=str(n), content=f"fact {n}", at=n) for n in range(40)]


@pytest.fixture
def journal(tmp_path):
    journal = Journal(tmp_path / "journal.db")
    journal.imports.accept(OPS, MEMORIES)
    yield journal
    journal.database.close()


def write(journal, kind):
    return journal.queue.accept(NewWrite(kind=kind, body={}, user_id="sam", agent_id="ops"), time.time())


def test_a_live_write_goes_before_imports_which_have_no_age(journal):
    assert journal.review.counts()["oldest_queued_at"] is None
    live = write(journal, WriteKind.ADD)
    assert journal.queue.heads() == [live]


def test_a_repeated_request_journals_nothing(journal):
    assert journal.imports.accept(OPS, MEMORIES) == 0
    assert journal.imports.waiting(OPS) == 40


def test_the_halves_of_a_batch_keep_the_oldest_first(journal):
    assert journal.imports.halve(journal.imports.promote(journal.queue.heads()[0]))
    delivered = []
    while heads := journal.queue.heads():
        delivered.append([memory["at"] for memory in journal.queue.body(heads[0])["memories"]])
        journal.queue.finish(heads[0], WriteState.STORED, [], None)
    assert delivered == [list(range(16)), list(range(16, 32)), list(range(32, 40))]


def test_a_delete_all_erases_the_imports_that_it_overtook(journal):
    journal.queue.finish(write(journal, WriteKind.DELETE_ALL), WriteState.STORED, [], None)
    assert journal.queue.heads() == [] and journal.imports.fates(OPS, ["0"]) == {}
