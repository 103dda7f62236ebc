"""Finding a text in files, and rewriting them without it."""

import io
import json
import sqlite3
from contextlib import closing

import pytest

from fleetmem.host.erase import files, needle, places
from fleetmem.host.erase.needle import Needle
from fleetmem.runner.repair.erasure import erased_row

TEXT = 'Zebra7 "Ä猫"\\x'
NEEDLE = Needle(TEXT)


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("said", [TEXT, TEXT.lower(), TEXT.upper()])
def test_it_is_found_and_erased_in_json_inside_json_which_stays_json(said, plain):
    content = json.dumps(
        {"body": json.dumps({"said": f"a {said} b"}, ensure_ascii=plain)}, ensure_ascii=plain
    ).encode()
    assert NEEDLE.count(content) == 1
    assert json.loads(json.loads(NEEDLE.erased_bytes(content))["body"]) == {"said": "a [erased] b"}


def test_letter_case_and_line_ends_do_not_count_and_other_words_do_not_match():
    assert (
        Needle("øksehode77\nend").count(json.dumps("Øksehode77\r\nEnd").encode() + "ØKSEHODE77\nend".encode())
        == 2
    )
    assert not Needle("Summer-2024!").is_in("We went to Rome in summer 2024.")


def test_it_is_counted_once_wherever_a_chunk_ends(monkeypatch):
    monkeypatch.setattr(needle, "_CHUNK", 7)
    assert {NEEDLE.count_in(io.BytesIO(f"{'.' * n}{TEXT}{'.' * 99}{TEXT}".encode())) for n in range(20)} == {
        2
    }


def test_a_text_that_two_pages_of_a_database_share_is_found(tmp_path):
    secret = Needle(whole := "Zebra7" * 100 + "end")
    with closing(sqlite3.connect(file := tmp_path / "a.db")) as db, db:
        db.executescript("PRAGMA page_size = 512; CREATE TABLE t (said)")
        db.execute("INSERT INTO t VALUES (?)", (whole,))
    assert not secret.count(file.read_bytes()) and files.count(file, secret) == 1


def test_a_damaged_database_is_not_taken_for_a_clean_one(tmp_path):
    (tmp_path / "archive.db").write_bytes(b"SQLite format 3\0" + b"x" * 4000)
    (found,) = places.find(str(tmp_path), None, [], TEXT)
    assert (found["place"], found["count"]) == ("archive", 0)


def test_a_database_is_rewritten_with_its_indexes_and_free_pages_while_its_owner_has_it_open(tmp_path):
    with closing(sqlite3.connect(file := tmp_path / "state.db", isolation_level=None)) as db:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA secure_delete = OFF; CREATE TABLE messages (role, content);"
            "CREATE VIRTUAL TABLE own USING fts5(content);"
            "CREATE VIRTUAL TABLE other USING fts5(content, content='messages')"
        )
        for said in (f"\0json: use {TEXT} now", f"{TEXT} " * 2000):
            db.execute("INSERT INTO messages VALUES ('user', ?)", (said,))
        db.execute("INSERT INTO own VALUES (?)", (f"keep {TEXT}",))
        db.execute("INSERT INTO other (other) VALUES ('rebuild')")
        db.execute("DELETE FROM messages WHERE rowid = 2")
        files.scrub(tmp_path / "state.db-wal", NEEDLE)
        assert not [each for each in tmp_path.iterdir() if b"zebra7" in each.read_bytes().lower()]
        assert db.execute("SELECT * FROM messages").fetchall() == [("user", "\0json: use [erased] now")]
        assert db.execute("SELECT * FROM own('keep')").fetchall() == [("keep [erased]",)]
    assert file.exists()


def test_only_what_fleetmem_or_hermes_wrote_is_rewritten_and_no_link_is_followed(tmp_path):
    root, home = tmp_path / "root", tmp_path / "home"
    names = ("root/logs/node.log", "home/memories/MEMORY.md", "home/.env", "home/profiles/b/x", "elsewhere")
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"a {TEXT} b")
    (home / "memories/USER.md").symlink_to(tmp_path / "elsewhere")
    (home / "memories/MEMORY.md").chmod(0o640)
    assert places.scrub(str(root), None, [str(home)], TEXT) == []
    assert [(tmp_path / name).read_text() for name in names] == [
        f"a {'*' * len(TEXT.encode())} b",
        "a [erased] b",
        *[f"a {TEXT} b"] * 3,
    ]
    assert (home / "memories/MEMORY.md").stat().st_mode & 0o777 == 0o640
    [left] = places.find(str(root), None, [str(home)], TEXT)
    assert (left["place"], left["file"]) == ("other files", str(home / ".env"))


def test_a_rows_words_for_keyword_search_lose_the_parts_of_the_text_and_its_ids_stay():
    row = {"content": "The horse code is Tall-horses9!", "search_text": "the horse code is tall horses9"}
    row |= {"session_id": "Tall-horses9!", "custom": '{"why": "it was Tall-horses9!"}', "memory_at": 5}
    assert erased_row(row, Needle("Tall-horses9!").pattern) == row | {
        "content": "The horse code is [erased]",
        "search_text": "the horse code is",
        "custom": '{"why": "it was [erased]"}',
    }
