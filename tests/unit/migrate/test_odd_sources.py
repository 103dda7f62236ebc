"""Whatever a source holds, its rows are sent whole, dropped with a reason, or refused with a sentence."""

import contextlib
import itertools
import json
import os
import sqlite3
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fleetmem.errors import BadInputError, CouldNotTellError
from fleetmem.migrate.selection import Filter
from fleetmem.migrate.sources import hindsight
from fleetmem.migrate.sources.rows import Reading, Reason, SourceKind
from fleetmem.migrate.sources.source import read_source
from fleetmem.migrate.spool import Spool
from tests.support.odd_input import NAME, changes_to, edits_to, fuzz, json_with

NOW = 1_800_000_000.0
KEYS = (
    "content text id created_at timestamp mentioned_at valid_until scope importance layer owner history tags"
    " fields project archived supersedes superseded_by summary_of source_memory_ids state \\ud83d"
)
ROW = {"content": "Tea.", "text": "Tea.", "category": "c"}
FILES = {
    SourceKind.JSONL: '{"content": "First."}\n%s',
    SourceKind.MNEMOSYNE: '{"working_memory": [%s]}',
    SourceKind.HINDSIGHT: '{"items": [%s], "total": 1}',
    SourceKind.RUNTIME_MEMORY: '[{"category": "c", "content": "First."}, %s]',
}
TABLE = "CREATE TABLE memories (content, category, archived)"
BANK = "http://127.0.0.1:1/v1/default/banks/hermes"


def migrate(path, content, kind):
    """What would be sent, and the remarks on the rest."""
    path.write_bytes(content)
    with contextlib.closing(Spool()) as spool:
        spool.add(read_source(str(path), kind, Reading(NOW, UTC)), Filter(), NOW)
        spool.sift()
        return [memory for page in spool.to_send() for memory in page], list(spool.remarks(Reason))


def database(script):
    with contextlib.closing(sqlite3.connect(":memory:")) as db:
        db.executescript(f"PRAGMA page_size = 512; {script}")
        return db.serialize()


@fuzz(80)
@given(st.sampled_from(list(FILES)), changes_to(KEYS))
@example(SourceKind.JSONL, {"layer": '"l2_fact"', "fields": '{"a": "\\ud83d"}'})
@example(SourceKind.JSONL, {"layer": '"l2_fact"', "fields": '{"a": ' + "[" * 300 + "]" * 300 + "}"})
@example(SourceKind.JSONL, {"layer": '"l2_fact"', "valid_until": '"9999-12-31T23:59:59-12:00"'})
@example(SourceKind.JSONL, {"\\ud83d": '1, "\\ud83d": 2'})
def test_a_row_is_fit_to_store_or_is_dropped_with_a_reason(tmp_path, kind, changes):
    with contextlib.suppress(BadInputError):
        sent, remarks = migrate(tmp_path / "source", (FILES[kind] % json_with(ROW, changes)).encode(), kind)
        assert len(sent) + len(remarks) == FILES[kind].count("First.") + 1
        for memory in sent:
            assert json.dumps(memory.model_dump(), ensure_ascii=False, allow_nan=False).encode()
            assert 0 < memory.at <= NOW and datetime.fromtimestamp(memory.valid_until or 0).astimezone()


@fuzz(40)
@given(
    edits_to(
        database(f"{TABLE}; INSERT INTO memories VALUES ('Tea.', 'c', 0)"),
        [b"", bytes(8), b"\xff", b"\xff" * 8, b"\x01"],
    )
)
@example(database(TABLE).replace(b"content", b"cont\xffnt"))
@example(database(TABLE).replace(b"TABLE", b"TAB\xffE"))
def test_a_damaged_database_is_read_or_refused_by_name(tmp_path, content):
    try:
        sent, _ = migrate(tmp_path / "source", content, SourceKind.RUNTIME_MEMORY)
    except BadInputError as error:
        assert str(tmp_path / "source") in str(error)
    else:
        assert all(memory.content for memory in sent)


def test_a_view_that_never_ends_is_not_taken_for_a_bank(tmp_path):
    view = (
        "CREATE VIEW memories AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 9)"
        " SELECT i AS rowid, 'Tea.' AS content, 'c' AS category, 0 AS archived FROM n"
    )
    with pytest.raises(BadInputError, match="another program's database"):
        migrate(tmp_path / "source", database(view), SourceKind.RUNTIME_MEMORY)


@pytest.mark.parametrize("opening", ["", '{"items": [{"text": "a", "more": '])
def test_json_that_nests_without_end_is_refused(tmp_path, opening):
    with pytest.raises(BadInputError, match="nested"):
        migrate(tmp_path / "source", (opening + "[" * 2000).encode(), SourceKind.HINDSIGHT)


@pytest.mark.parametrize("name", [NAME, "-a\nb", os.fsdecode(b"caf\xe9")])
def test_a_source_may_have_any_name(tmp_path, name):
    content = database(f"{TABLE}; INSERT INTO memories VALUES ('Tea.', 'c', 0)")
    assert [memory.content for memory in migrate(tmp_path / name, content, SourceKind.RUNTIME_MEMORY)[0]] == [
        "Tea."
    ]


def test_a_memory_that_is_valid_until_the_last_day_never_expires(tmp_path):
    line = b'{"content": "Tea.", "layer": "l2_fact", "valid_until": "9999-12-31T23:59:59Z"}'
    assert [memory.valid_until for memory in migrate(tmp_path / "source", line, SourceKind.JSONL)[0]] == [
        None
    ]


@pytest.mark.parametrize(
    "page",
    [
        lambda n: {"items": [{"id": n % 2, "text": "a"}], "total": 10**6},
        lambda n: {"items": [{"id": n, "text": "a"}], "total": n + 2},
        lambda n: {"items": [{"id": n, "text": "a"}], "total": 10**18},
    ],
    ids=["in circles", "always one more", "beyond belief"],
)
def test_pages_that_never_end_are_given_up(monkeypatch, page):
    pages = map(page, itertools.count())
    monkeypatch.setattr(hindsight, "_fetch", lambda *_: next(pages))
    with pytest.raises(CouldNotTellError):
        list(itertools.islice(hindsight.read_live(BANK, Reading(NOW)), 5000))


def test_a_banks_name_may_hold_spaces_and_other_scripts(monkeypatch):
    asked = []
    monkeypatch.setattr(hindsight, "_fetch", lambda url, _: asked.append(url) or {"items": [], "total": 0})
    list(hindsight.read_live(f"{BANK} é%20", Reading(NOW)))
    assert asked[0].startswith(f"{BANK}%20%C3%A9%20/memories/list")


@pytest.mark.parametrize(
    ("url", "key", "cause"),
    [
        ("http://[::1/v1/default/banks/a", None, "not a URL"),
        ("http://sam:hunter2@[::1/v1/default/banks/a", None, "not a URL"),
        (BANK, "hunter2\n", "key"),
    ],
)
def test_an_address_or_key_that_cannot_be_sent_is_refused_and_not_quoted(url, key, cause):
    with pytest.raises(BadInputError, match=cause) as caught:
        list(hindsight.read_live(url, Reading(NOW, api_key=key)))
    assert "hunter2" not in str(caught.value)
