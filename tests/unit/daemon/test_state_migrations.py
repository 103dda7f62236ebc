import shutil
import sqlite3
from contextlib import closing

import pytest

from fleetmem import migrations
from fleetmem.daemon.state import store
from fleetmem.daemon.state.state import State
from tests.released.files import RELEASES, contents

# It takes several statements, and changes what is stored, so half of it or twice would show.
LATER = "CREATE TABLE notes (body TEXT); INSERT INTO notes VALUES ('once'); PRAGMA user_version = 2;"
each_start = pytest.mark.parametrize("release", [None, *RELEASES], ids=lambda one: one.name if one else "new")


@pytest.fixture(autouse=True)
def with_a_later_migration(tmp_path, monkeypatch):
    folder = shutil.copytree(store.MIGRATIONS, tmp_path / "migrations")
    (folder / "9999_later.sql").write_text(LATER)
    monkeypatch.setattr(store, "MIGRATIONS", folder)


def connect(folder):
    db = sqlite3.connect(folder / "controller.db", isolation_level=None)
    db.execute("PRAGMA synchronous = OFF")
    return closing(db)


def state_of(release, folder):
    folder.mkdir()
    (folder / "controller.db").write_bytes(contents(release / "state")["controller.db"] if release else b"")
    return folder


def migrated(folder):
    with connect(folder) as db:
        migrations.migrate(db, store.MIGRATIONS)
        return migrations.format_of(db), list(db.iterdump())


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_opening_a_released_state_migrates_it_and_keeps_every_record(release, tmp_path):
    with connect(folder := state_of(release, tmp_path / "state")) as db:
        before = db.execute("SELECT * FROM records").fetchall()
    with State(folder) as state:
        assert before and state.run("SELECT * FROM records") == before
        assert state.run("SELECT * FROM notes") == [("once",)]
        assert state.run("PRAGMA user_version") == [(store.FORMAT,)]


def test_the_migrations_end_at_the_format_that_is_read(tmp_path):
    (store.MIGRATIONS / "9999_later.sql").unlink()
    assert migrated(tmp_path)[0] == store.FORMAT


@each_start
def test_a_kill_before_any_statement_of_any_migration_is_made_good_by_the_next_start(release, tmp_path):
    folder, killed = state_of(release, tmp_path / "state"), []

    def keep_what_a_kill_would_leave(_statement):
        killed.append(shutil.copytree(folder, tmp_path / f"killed-{len(killed)}"))

    with connect(folder) as db:
        db.set_trace_callback(keep_what_a_kill_would_leave)
        migrations.migrate(db, store.MIGRATIONS)
    assert any((copy / "controller.db-journal").exists() for copy in killed)
    whole = migrated(folder)
    assert [copy.name for copy in killed if migrated(copy) != whole] == []


@each_start
def test_two_commands_that_migrate_at_once_apply_each_migration_once(release, tmp_path):
    whole = migrated(state_of(release, tmp_path / "alone"))
    folder, overtaken = state_of(release, tmp_path / "state"), []

    def overtake(statement):
        if statement.startswith("BEGIN"):
            overtaken.append(migrated(folder))

    with connect(folder) as db:
        db.set_trace_callback(overtake)
        migrations.migrate(db, store.MIGRATIONS)
    assert overtaken == [whole] == [migrated(folder)]


def test_a_migration_that_fails_is_reported_and_leaves_nothing(tmp_path):
    (store.MIGRATIONS / "9999_later.sql").write_text(f"{LATER} SELECT * FROM missing;")
    with pytest.raises(store.StateError, match="no such table: missing"):
        State(tmp_path)
    with connect(tmp_path) as db:
        assert "notes" not in "".join(db.iterdump())
