"""A journal that is deleted, cut, overwritten or set back is never taken for a whole one."""

import contextlib
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest

from fleetmem.node.journal import recovery, watermark
from fleetmem.node.journal.entries import NewWrite
from fleetmem.node.journal.journal import Journal
from fleetmem.node.journal.review import arrivals
from fleetmem.protocol.requests import GetArrivals
from fleetmem.protocol.writes import WriteKind, WriteState
from tests.support.journals import add, snapshot_of

TEXTS = ["one", "two", "three"]


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        (Path(folder) / "root").mkdir()
        yield Path(folder) / "root"


@pytest.fixture
def journal(root):
    """One stored write, and three queued ones, all of them still in the write-ahead log."""
    journal = Journal(root / "journal.db")
    store(journal, journal.queue.accept(add("a", "stored"), 1))
    for text in TEXTS:
        journal.queue.accept(add("a", text), 2)
    return journal


def store(journal, entry):
    journal.queue.finish(entry, WriteState.STORED, [], None)


def stopped(journal):
    journal.database.close()
    return journal.database.path


def killed(journal):
    """Its files as a kill leaves them."""
    root = journal.database.path.parent
    return shutil.copytree(root, root.with_name("killed")) / "journal.db"


def queued(journal):
    return [journal.queue.body(entry)["data"] for entry in journal.review.entries([WriteState.QUEUED])]


def losses(journal):
    return [(loss.saved, loss.missing, loss.whole) for loss in journal.facts(None, None).losses]


def overwrite(path, start, length):
    with path.open("r+b") as file:
        file.seek(start)
        file.write(b"\xa5" * length)


def delete_all_files(path):
    for file in path.parent.glob("journal*"):
        file.unlink()


HARMS = {
    "deleted": Path.unlink,
    "deleted with its log": delete_all_files,
    "emptied": lambda path: path.write_bytes(b""),
    "header overwritten": lambda path: overwrite(path, 0, 100),
    "first page overwritten": lambda path: overwrite(path, 0, 4096),
    "log deleted": lambda path: Path(f"{path}-wal").unlink(),
    "log emptied": lambda path: Path(f"{path}-wal").write_bytes(b""),
}


@pytest.mark.parametrize("harm", ["deleted", "emptied"])
def test_a_journal_lost_while_the_node_is_stopped_is_reported_with_its_count_until_acknowledged(
    journal, harm
):
    HARMS[harm](path := stopped(journal))
    stopped(Journal(path))

    again = Journal(path)
    assert losses(again) == [(0, 3, False)] and again.facts(None, None).losses[0].last_write_at == 2
    again.database.losses.acknowledge()
    assert losses(Journal(stopped(again))) == []


@pytest.mark.parametrize("end", [stopped, killed])
@pytest.mark.parametrize("harm", ["header overwritten", "first page overwritten"])
def test_every_write_is_saved_from_under_an_overwritten_header(journal, end, harm):
    snapshot = snapshot_of(journal)
    HARMS[harm](path := end(journal))
    damaged = path.read_bytes()

    again = Journal(path)

    assert queued(again) == TEXTS and losses(again) == [(3, 0, True)]
    assert again.timeline.follows(snapshot) and again.timeline.position == 1
    assert [file.read_bytes() for file in again.database.set_aside()] == [damaged]


@pytest.mark.parametrize("harm", ["deleted", "emptied"])
def test_the_writes_in_a_log_that_has_lost_its_file_are_saved(journal, harm):
    HARMS[harm](path := killed(journal))
    again = Journal(path)
    assert queued(again) == TEXTS and losses(again) == [(3, 0, False)]


def test_rubbish_in_the_format_number_is_not_taken_for_a_newer_release(journal):
    overwrite(path := stopped(journal), 61, 3)
    assert losses(Journal(path)) == [(3, 0, True)]


def test_a_log_lost_after_a_kill_is_reported(journal):
    HARMS["log deleted"](path := killed(journal))
    assert losses(Journal(path)) == [(0, 3, False)]


@pytest.mark.parametrize("harm", HARMS)
def test_a_running_node_saves_its_journal_before_it_acknowledges_another_write(journal, harm):
    HARMS[harm](journal.database.path)

    journal.queue.accept(add("a", "four"), 3)

    again = Journal(killed(journal))
    assert queued(again) == [*TEXTS, "four"] and [loss[:2] for loss in losses(again)] == [(3, 0)]


def test_a_node_that_stops_saves_the_journal_that_was_deleted_under_it(journal):
    delete_all_files(journal.database.path)
    again = Journal(stopped(journal))
    assert queued(again) == TEXTS and losses(again) == [(3, 0, True)]


def test_of_a_journal_cut_in_the_middle_the_first_writes_are_saved_and_the_rest_counted(journal):
    for number in range(200):
        journal.queue.accept(add("a", f"{number} " * 300), 3)
    path = stopped(journal)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3 + 7])

    again = Journal(path)

    saved = queued(again)
    assert 50 < len(saved) < 203 and set(saved[3:]) < {f"{number} " * 300 for number in range(200)}
    assert losses(again) == [(len(saved), 203 - len(saved), False)]


def test_one_bad_page_costs_only_the_writes_on_it(journal):
    for number in range(200):
        journal.queue.accept(add("a", f"<{number}>" * 100), 3)
    path = stopped(journal)
    start = path.read_bytes().index(b"<100>") // 4096 * 4096
    on_it = path.read_bytes()[start : start + 4096].count(b'{"data"')
    overwrite(path, start, 4096)

    assert losses(Journal(path)) == [(203 - on_it, on_it, False)]


@pytest.mark.parametrize("rubbish", [b"\0\0", b"\xff\xff"])
def test_a_garbled_text_on_a_sound_page_is_counted_and_never_quoted(journal, rubbish, caplog):
    journal.queue.accept(add("a", "private words"), 3)
    path = stopped(journal)
    path.write_bytes(path.read_bytes().replace(b"private words", b"private wor" + rubbish))

    again = Journal(path)

    assert queued(again) == TEXTS and losses(again) == [(3, 1, False)]
    assert "private" not in caplog.text + str(again.facts(None, None))


def test_an_older_copy_is_noticed_and_delivers_nothing_twice(journal):
    path = stopped(journal)
    older = path.read_bytes()
    journal = Journal(path)
    before = snapshot_of(journal)
    store(journal, journal.queue.heads()[0])
    journal.queue.accept(add("a", "four"), 3)
    stopped(journal).write_bytes(older)

    again = Journal(path)

    assert losses(again) == [(3, 1, False)] and queued(again) == []
    assert {entry.reason for entry in again.review.entries([WriteState.PARKED])} == {recovery.MAYBE_DELIVERED}
    assert again.timeline.position == 2
    assert not again.timeline.follows(before) and again.timeline.follows(snapshot_of(again))
    assert len(losses(Journal(stopped(again)))) == 1


def test_another_hosts_journal_does_not_pass_for_this_one(journal, root):
    stopped(Journal(root / "other.db")).replace(path := stopped(journal))
    assert losses(Journal(path)) == [(0, 3, False)]


@pytest.mark.parametrize(("kind", "since"), [(WriteKind.ADD, 1), (WriteKind.DELETE_ALL, 3)])
def test_after_a_loss_no_turn_counts_as_missing_that_was_stored_or_may_have_been_deleted(
    journal, kind, since
):
    journal.queue.accept(NewWrite(kind=kind, body={}, user_id="a"), 3)
    journal.queue.accept(add("a"), 4)
    delete_all_files(path := stopped(journal))
    asked = GetArrivals(user_id="a", agent_id="a", since=0)
    assert arrivals(Journal(path).database, asked, now=5).complete_since == since


def test_a_second_loss_does_not_hide_the_first(journal):
    for _ in range(2):
        delete_all_files(path := stopped(journal))
        journal = Journal(path)
    assert losses(journal) == [(0, 3, False), (0, 0, False)]


def test_a_kill_in_the_middle_of_the_rescue_loses_nothing(journal, monkeypatch):
    HARMS["header overwritten"](path := killed(journal))

    def die_before_the_file_is_moved(file, target, replace=Path.replace):
        if file == path:
            raise KeyboardInterrupt
        return replace(file, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", die_before_the_file_is_moved)
        Journal(path)

    again = Journal(path)
    assert queued(again) == TEXTS and losses(again) == [(3, 0, True)]


def test_without_a_watermark_a_whole_journal_raises_no_alarm_and_a_snapshot_proves_a_lost_one(journal, root):
    (root / "snapshots/s").mkdir(parents=True)
    (root / "snapshots/s/manifest.json").touch()
    watermark.file_of(path := stopped(journal)).unlink()
    journal = Journal(path)
    assert losses(journal) == []

    watermark.file_of(stopped(journal)).unlink()
    path.unlink()
    assert losses(Journal(path)) == [(0, None, False)]


def test_a_kill_or_another_programs_checkpoint_is_no_loss(journal):
    with contextlib.closing(sqlite3.connect(journal.database.path)) as other:
        other.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    journal.queue.accept(add("a", "four"), 3)
    assert losses(journal) == losses(Journal(killed(journal))) == []


def test_text_that_a_reader_kept_from_being_erased_goes_once_it_lets_go(journal, root):
    def on_disk():
        return any(b'"stored"' in file.read_bytes() for file in root.glob("journal.db*"))

    erase = journal.queue.accept(NewWrite(kind=WriteKind.DELETE_ALL, body={"user_id": "a"}, user_id="a"), 3)
    with contextlib.closing(sqlite3.connect(journal.database.path)) as reader:
        reader.execute("BEGIN").execute("SELECT * FROM texts").fetchall()
        store(journal, erase)
        assert on_disk() and journal.database.erasing_since

    journal.database.tend()
    assert not on_disk() and journal.database.erasing_since is None
