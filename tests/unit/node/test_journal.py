import sqlite3
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from fleetmem.errors import FleetmemError
from fleetmem.node.journal.database import JournalError
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.journal.queue import JournalFullError
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.journals import add, snapshot_of


class JournalAgainstABank(RuleBasedStateMachine):
    """The model is a bank: a list of the writes that are in it."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(dir="/dev/shm")
        self.journal = Journal(Path(self.folder.name, "journal.db"))
        self.texts, self.keys, self.lines = {}, {}, {"a": [], "b": []}
        self.bank, self.snapshots, self.set_aside = [], [], set()

    def teardown(self):
        self.journal.database.close()
        self.folder.cleanup()

    @rule(user=st.sampled_from("ab"), key=st.none() | st.sampled_from("xy"))
    def accept(self, user, key):
        text = f"text {len(self.texts)}"
        entry = self.journal.queue.accept(add(user, text, idempotency_key=key), len(self.texts))
        if key and (user, key) in self.keys:
            assert entry.id == self.keys[user, key]
        else:
            self.keys[user, key], self.texts[entry.id] = entry.id, text
            self.lines[user].append(entry.id)

    @precondition(lambda self: any(self.lines.values()))
    @rule(pick=st.integers(0, 1), end=st.sampled_from(["store", "store", "store", "outage", "crash", "park"]))
    def deliver(self, pick, end):
        heads = self.journal.queue.heads()
        entry = heads[pick % len(heads)]
        assert self.journal.queue.body(entry) == {"data": self.texts[entry.id]}
        self.journal.queue.begin(entry, "attempt")
        if end == "crash":
            self.reopen()
            assert self.journal.review.find(entry.id).state is WriteState.DELIVERING
        if end in ("outage", "crash"):
            self.journal.queue.put_back(entry, end, spent=False)
            assert self.journal.review.find(entry.id).attempts == entry.attempts
            return
        self.lines[entry.lane].remove(entry.id)
        if end == "park":
            self.journal.queue.park(entry, "poison", None, spent=True)
            self.set_aside.add(entry.id)
        else:
            self.journal.queue.finish(entry, WriteState.STORED, [], None)
            self.bank.append(entry.id)

    @precondition(lambda self: self.journal.review.entries([WriteState.PARKED]))
    @rule()
    def retry(self):
        entry = self.journal.review.entries([WriteState.PARKED])[0]
        self.journal.review.retry(entry)
        self.set_aside.remove(entry.id)
        self.lines[entry.lane].append(entry.id)

    @rule(keep=st.integers(1, 3))
    def take_snapshot(self, keep):
        self.snapshots = [*self.snapshots, (snapshot_of(self.journal), list(self.bank))][-keep:]
        self.journal.timeline.prune([snapshot for snapshot, _ in self.snapshots], now=0)

    @precondition(lambda self: self.snapshots)
    @rule(pick=st.integers(0, 2))
    def restore(self, pick):
        snapshot, held = self.snapshots[pick % len(self.snapshots)]
        self.journal.timeline.rewind(self.journal.timeline.plan(snapshot, replay=True, until=None), "window")
        self.bank = list(held)
        self.set_aside = {entry.id for entry in self.journal.review.entries([WriteState.PARKED])}
        queued = self.journal.review.entries([WriteState.QUEUED])
        self.lines = {user: [entry.id for entry in queued if entry.lane == user] for user in self.lines}

    @rule()
    def reopen(self):
        self.journal.database.close()
        self.journal = Journal(self.journal.database.path)

    @invariant()
    def every_acknowledged_write_is_in_just_one_place(self):
        waiting = [write_id for line in self.lines.values() for write_id in line]
        assert sorted([*self.bank, *waiting, *self.set_aside]) == sorted(self.texts)
        assert {entry.id for entry in self.journal.review.entries([WriteState.STORED])} == set(self.bank)

    @invariant()
    def each_users_oldest_write_is_next(self):
        assert {entry.id for entry in self.journal.queue.heads()} == {
            line[0] for line in self.lines.values() if line
        }


TestJournalAgainstABank = JournalAgainstABank.TestCase
TestJournalAgainstABank.settings = settings(
    max_examples=30, stateful_step_count=40, derandomize=True, deadline=None, database=None
)


@pytest.fixture
def journal(tmp_path):
    return Journal(tmp_path / "journal.db")


def test_an_edit_of_unknown_owner_goes_after_all_before_it_and_before_all_after_it(journal):
    first = journal.queue.accept(add("a"), 1)
    delete = journal.queue.accept(NewWrite(kind=WriteKind.DELETE, body={}, memory_id="m"), 2)
    last = journal.queue.accept(add("b"), 3)

    for expected in (first, delete, last):
        assert [entry.id for entry in journal.queue.heads()] == [expected.id]
        journal.queue.finish(expected, WriteState.STORED, [], None)


def test_a_full_journal_refuses_writes_but_not_deletes(tmp_path):
    journal = Journal(tmp_path / "journal.db", size_limit=2**20)
    journal.queue.accept(add("a", "x" * 2**19), 1)
    with pytest.raises(JournalFullError):
        journal.queue.accept(add("a", "x" * 2**19), 2)
    journal.queue.size_limit = 0
    journal.queue.accept(NewWrite(kind=WriteKind.DELETE_ALL, body={"user_id": "a"}, user_id="a"), 3)
    assert journal.review.counts()["queued"] == 2


def test_a_snapshot_older_than_the_pruned_text_is_not_replayed_as_if_it_were_whole(journal):
    old = snapshot_of(journal)
    journal.queue.finish(journal.queue.accept(add("a"), 1), WriteState.STORED, [], None)
    journal.timeline.prune([snapshot_of(journal)], now=0)

    with pytest.raises(FleetmemError, match="--no-replay"):
        journal.timeline.plan(old, replay=True, until=None)


def test_queued_writes_are_saved_from_a_damaged_journal(journal):
    entry, path = journal.queue.accept(add("a", "precious"), 1), journal.database.path
    page = journal.database.value("SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    old_id = journal.database.id
    journal.database.close()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)

    reopened = Journal(path)

    assert reopened.database.id != old_id and len(reopened.database.set_aside()) == 1
    assert reopened.queue.heads() == [entry] and reopened.queue.body(entry) == {"data": "precious"}


def test_a_journal_from_a_newer_release_is_refused_and_left_alone(journal):
    journal.database.rows("PRAGMA user_version = 99")
    journal.database.close()

    with pytest.raises(JournalError, match="newer fleetmem"):
        Journal(journal.database.path)

    assert sqlite3.connect(journal.database.path).execute("PRAGMA user_version").fetchone() == (99,)


def test_a_write_that_only_an_index_still_names_does_not_cost_the_others_their_rescue(journal):
    database, path = journal.database, journal.database.path
    page = database.value("SELECT rootpage FROM sqlite_master WHERE name = 'writes'")
    entry = journal.queue.accept(add("a", "precious"), 1)
    database.flush_erased()
    stale = path.read_bytes()[(page - 1) * 4096 : page * 4096]
    journal.queue.accept(add("b", "its page never reached the disk"), 2)
    events = database.value("SELECT rootpage FROM sqlite_master WHERE name = 'events'")
    database.close()
    with path.open("r+b") as file:
        for number, content in ((page, stale), (events, b"\xff" * 4096)):
            file.seek((number - 1) * 4096)
            file.write(content)

    assert Journal(path).queue.heads() == [entry]


def test_the_oldest_write_outside_the_lanes_that_a_spend_limit_holds_is_reported(tmp_path):
    journal = Journal(tmp_path / "journal.db")
    first, second = (journal.queue.accept(add(user, "text"), at) for at, user in enumerate("ab", 1))
    held = ([], [first.lane], [first.lane, second.lane])
    assert [journal.facts(None, None, lanes).oldest_unheld_at for lanes in held] == [None, 2, None]
