"""Which changes a restore applies by their effects, and which it must deliver again."""

import zlib

import pytest

from fleetmem.node.journal.effects import Effects, add_break
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.protocol.windows import WindowRecord
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.journals import FAR_FUTURE, add, snapshot_of

LAYOUT = "2.0.6 ultra"


class History:
    """Each change is named by the text in its effects, and is made at the next second."""

    def __init__(self, folder):
        self.journal, self.names, self.now = Journal(folder / "journal.db"), {}, 0

    def _effects(self, name, user, write_id=None, layout=LAYOUT):
        return Effects(
            user, self.now, layout, zlib.compress(name.encode()) if name != "erase" else b"", write_id
        )

    def write(self, name, user="u", recorded=True, write=None, state=WriteState.STORED, **more):
        self.now += 1
        entry = self.journal.queue.accept(write or add(user, name), self.now)
        self.names[entry.id] = name
        self.journal.queue.begin(entry, name)
        effects = self._effects(name, user, entry.id, **more) if recorded else None
        self.journal.queue.finish(entry, state, [], None, effects=effects)

    def erase(self, user="u", **scope):
        self.write("erase", user, write=NewWrite(kind=WriteKind.DELETE_ALL, body=scope, user_id=user))

    def digest(self, name, user="u"):
        self.now += 1
        self.journal.timeline.add_digests(
            [self._effects(name, user)], WindowRecord(id="d", kind="digest", started=0)
        )

    def plan(self, snapshot, replay=True, until=None, **more):
        return self.journal.timeline.plan(snapshot, replay=replay, until=until, layout=LAYOUT, **more)

    def back(self, snapshot, **options):
        """What comes back by its effects, and what by the model."""
        plan = self.plan(snapshot, **options)
        bodies = map(self.journal.timeline.effects_of, plan.exact)
        exact = [zlib.decompress(body).decode() if body else "erase" for body in bodies]
        return exact, [self.names[write_id] for write_id in plan.by_model]

    def restore(self, snapshot, **options):
        self.journal.timeline.rewind(
            self.plan(snapshot, **options), f"restore-{self.journal.timeline.position}"
        )

    def snapshot(self):
        return snapshot_of(self.journal, f"s{self.journal.timeline.position}")


@pytest.fixture
def history(tmp_path):
    made = History(tmp_path)
    made.write("before")
    yield made
    made.journal.database.close()


def test_writes_digests_and_small_talk_come_back_in_order_and_again_after_a_restore(history):
    snapshot = history.snapshot()
    history.write("a")
    history.digest("digest")
    history.write("thanks", state=WriteState.NOTHING_TO_STORE)
    assert history.back(snapshot) == (["a", "digest", "thanks"], [])
    assert history.back(snapshot, until=history.now - 2) == (["a"], [])

    history.restore(snapshot)
    later = history.snapshot()
    history.write("b")

    assert history.journal.queue.heads() == []
    assert history.back(snapshot) == (["a", "digest", "thanks", "b"], [])
    assert history.back(later) == (["b"], [])


@pytest.mark.parametrize("odd", [{"recorded": False}, {"layout": "1.2.21 ultra"}])
def test_a_write_without_fitting_effects_is_replayed_with_its_users_later_ones_only(history, odd):
    snapshot = history.snapshot()
    history.write("a")
    history.write("old", **odd)
    history.write("b")
    history.digest("digest")
    history.write("other", user="v")
    assert history.back(snapshot) == (["a", "other"], ["old", "b"])


def test_effects_that_were_made_without_a_write_are_not_put_on_top_of_it(history):
    snapshot = history.snapshot()
    history.write("a")
    history.digest("digest")
    history.restore(snapshot, replay=False)
    history.write("b")

    assert history.back(snapshot) == (["a", "digest"], ["b"])
    assert history.back(snapshot, as_it_was=True) == (["b"], [])


def test_effects_do_not_cross_a_repair(history):
    snapshot = history.snapshot()
    history.write("a")
    with history.journal.database.transaction() as db:
        add_break(db)
    repaired = history.snapshot()
    history.write("b")
    assert (history.back(snapshot), history.back(repaired)) == ((["a"], ["b"]), (["b"], []))


def test_a_delete_all_erases_its_users_effects_and_is_itself_repeated(history):
    snapshot = history.snapshot()
    history.write("a")
    history.digest("digest")
    history.write("other", user="v")
    history.erase()
    history.write("b")

    assert history.back(snapshot) == (["other", "erase", "b"], [])
    assert zlib.compress(b"digest") not in history.journal.database.path.read_bytes()


def test_damaged_effects_and_another_journals_snapshot_are_replayed(history):
    snapshot = history.snapshot()
    history.write("a")
    foreign = snapshot.model_copy(update={"journal_id": "another"})
    assert history.back(foreign) == ([], ["before", "a"])
    history.journal.database.rows("UPDATE effects SET body = x'0102'")
    assert history.back(snapshot) == ([], ["a"])


def test_effects_are_pruned_with_the_snapshots_that_hold_them(history):
    history.digest("digest")
    snapshot = history.snapshot()
    history.journal.timeline.prune([snapshot], FAR_FUTURE)
    assert history.journal.database.rows("SELECT * FROM effects") == []
    history.write("a")
    assert history.back(snapshot) == (["a"], [])
