import time

import pytest

from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.protocol.imports import Imported
from fleetmem.protocol.spec import AgentSpec
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.journals import snapshot_of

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


def deliver_all(journal, state):
    while heads := journal.queue.heads():
        journal.queue.finish(journal.imports.promote(heads[0]), state, [], None)


def known_in(journal, bank, holds_imports=False):
    journal.imports.note_bank(bank, holds_imports=holds_imports)
    return len(journal.imports.fates(OPS, [memory.key for memory in MEMORIES], bank))


def test_an_import_counts_for_the_bank_that_took_it_and_for_no_other(journal):
    assert known_in(journal, "first") == 40  # they wait, for whichever bank there is
    deliver_all(journal, WriteState.NOTHING_TO_STORE)
    assert [known_in(journal, bank) for bank in ("first", "second", "first")] == [40, 0, 40]


@pytest.mark.parametrize(("holds_imports", "known"), [(True, 40), (False, 0)])
def test_an_import_whose_bank_was_not_recorded_counts_for_one_that_holds_imports(
    journal, holds_imports, known
):
    deliver_all(journal, WriteState.STORED)
    assert known_in(journal, "bank", holds_imports) == known
    assert known_in(journal, "bank", holds_imports=True) == known


def test_an_import_whose_text_is_pruned_is_forgotten_by_a_restore_to_before_it(journal):
    before = snapshot_of(journal)
    known_in(journal, "bank")
    deliver_all(journal, WriteState.STORED)
    journal.timeline.prune([snapshot_of(journal)], now=0)
    assert known_in(journal, "bank") == 40

    journal.timeline.rewind(journal.timeline.plan(before, replay=False, until=None), "window")

    assert known_in(journal, "bank") == 0
