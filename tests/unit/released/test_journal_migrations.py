import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from fleetmem import migrations
from fleetmem.node.journal import schema
from fleetmem.node.journal.database import Database, JournalError
from tests.released.files import RELEASES, unpack


def shape(path):
    """The format, each table's columns, and the unique indexes: what an older node's statements depend on."""
    with contextlib.closing(sqlite3.connect(path)) as db:
        tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        return migrations.format_of(db), {
            table: (
                db.execute(f"PRAGMA table_info({table})").fetchall(),
                sorted(index[1] for index in db.execute(f"PRAGMA index_list({table})") if index[2]),
            )
            for table in tables
        }


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    return {release: unpack(release, tmp_path_factory.mktemp("release")) / "host" for release in RELEASES}


@pytest.fixture(params=RELEASES, ids=lambda release: release.name)
def released(request, hosts, tmp_path):
    return shutil.copytree(hosts[request.param], tmp_path / "host") / "journal.db"


def test_a_released_journal_gets_every_table_and_still_suits_the_node_that_wrote_it(released, tmp_path):
    format_then, tables_then = shape(released)
    Database(released).close()
    Database(tmp_path / "new.db").close()
    format_now, tables_now = shape(released)
    assert (format_now, tables_now) == shape(tmp_path / "new.db")
    assert format_now == format_then
    assert {table: tables_now[table] for table in tables_then} == tables_then


def test_a_kill_before_any_statement_of_a_migration_leaves_a_journal_that_opens_whole(released, tmp_path):
    def contents(path):
        with contextlib.closing(sqlite3.connect(path)) as db:
            db.execute("PRAGMA synchronous = OFF")
            schema.migrate(db)
            return list(db.iterdump())

    def files_as_they_lie(_):
        """What a kill at this moment would leave. Moments that leave the same bytes count once."""
        left.add(tuple(Path(f"{released}{suffix}").read_bytes() for suffix in ("", "-wal")))

    left = set()
    with contextlib.closing(sqlite3.connect(released)) as db:
        writes = db.execute("SELECT * FROM writes JOIN texts ON write_id = id").fetchall()
        is_numbered = db.execute("SELECT 1 FROM sqlite_schema WHERE name = 'migrations'").fetchone()
        applied = 1 + db.execute("SELECT count(*) FROM migrations").fetchone()[0] if is_numbered else 0
        db.execute("PRAGMA synchronous = OFF")
        db.set_trace_callback(files_as_they_lie)
        schema.migrate(db)
        assert db.execute("SELECT * FROM writes JOIN texts ON write_id = id").fetchall() == writes != []
        whole = list(db.iterdump())

    assert len(left) > len(list(schema.MIGRATIONS.glob("*.sql"))) - applied
    for number, (file, log) in enumerate(left):
        (tmp_path / f"{number}.db").write_bytes(file)
        (tmp_path / f"{number}.db-wal").write_bytes(log)
        assert contents(tmp_path / f"{number}.db") == whole


def test_a_migration_that_stops_halfway_leaves_nothing_and_is_applied_once_later(
    released, tmp_path, monkeypatch
):
    folder = shutil.copytree(schema.MIGRATIONS, tmp_path / "migrations")
    monkeypatch.setattr(schema, "MIGRATIONS", folder)
    (folder / "9999_later.sql").write_text("CREATE TABLE later (x); INSERT INTO nowhere VALUES (1);")
    with pytest.raises(JournalError, match="nowhere"):
        Database(released)
    assert "later" not in shape(released)[1]

    (folder / "9999_later.sql").write_text("CREATE TABLE later (x); INSERT INTO later VALUES (1);  -- once")
    for _ in range(2):
        with contextlib.closing(Database(released)) as database:
            assert database.value("SELECT count(*) FROM later") == 1
