import json
from datetime import UTC

import pytest

from fleetmem.errors import BadInputError
from fleetmem.migrate.selection import Filter
from fleetmem.migrate.sources.rows import Reading, Reason, SourceKind
from fleetmem.migrate.sources.source import SOURCES, read_source
from fleetmem.migrate.spool import Spool
from fleetmem.protocol.imports import BankRow
from tests.support.other_stores import hindsight_items

NOW = 1_800_000_000.0


@pytest.fixture
def sifted(tmp_path):
    def sift(content, kind=SourceKind.JSONL, warn=lambda _: None):
        (path := tmp_path / "source").write_bytes(content if isinstance(content, bytes) else content.encode())
        spool = Spool()
        spool.add(
            read_source(str(path), kind, Reading(NOW, UTC, warn=warn)), Filter().or_default_of(kind), NOW
        )
        spool.sift()
        return spool

    return sift


def sent(spool):
    return [memory.content for page in spool.to_send() for memory in page]


def lines(*dated):
    return "\n".join(json.dumps({"content": content, "created_at": at}) for content, at in dated)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"content": "cut', "not JSON"),
        (b'{"content": 7}', "not text"),
        (b'{"content": "caf\xe9"}', "Save the file as UTF-8"),
        (b'{"content": "a", "content": "b"}', "twice"),
        (b'{"content": "a", "created_at": "01/02/2024"}', "the year first"),
        (b'{"content": "a", "created_at": 2024}', "not a time"),
        (b'{"content": "a", "Timestamp": "2099-01-01"}', "future"),
        (b'{"content": "a", "layer": "l9"}', "`layer`"),
    ],
)
def test_a_bad_row_is_reported_with_its_place_and_stops_nothing(sifted, line, cause):
    spool = sifted(b'{"content": "before"}\n' + line + b'\n{"content": "after"}')
    [remark] = spool.remarks([Reason.BAD_ROW])
    assert remark.place == "source:2" and cause in remark.detail
    assert sent(spool) == ["before", "after"]


@pytest.mark.parametrize(
    ("content", "kind", "named"),
    [
        ('{"mnemosyne_export": {"version": "1.3"}}', SourceKind.JSONL, "--from mnemosyne"),
        ('[{"items": []}]', SourceKind.RUNTIME_MEMORY, "--from hindsight"),
        ("one\n§\ntwo", SourceKind.JSONL, "--from hermes"),
        ('{"content": "a"}', SourceKind.HERMES, "--from jsonl"),
        ("a,b\n1,2", SourceKind.JSONL, "no row can be read"),
        ('{"mnemosyne_export": {"version": "2.0"}}', SourceKind.MNEMOSYNE, "format 2.0"),
        ('{"working_memory": [{"content": "a"}, {"con', SourceKind.MNEMOSYNE, "not whole JSON"),
        ('{"content": "a", "layer": "l2_fact", "format": 2}', SourceKind.JSONL, "format 2"),
    ],
)
def test_a_file_of_the_wrong_kind_is_refused_by_name(sifted, content, kind, named):
    with pytest.raises(BadInputError, match=named):
        sifted(content, kind)


def test_a_value_that_was_said_again_comes_after_the_one_in_between(sifted):
    spool = sifted(
        lines(("Tea.", "2025-01-01"), ("Coffee.", "2024-01-01"), ("tea", "2023-01-01")).encode("utf-16")
    )
    spool.see_bank([BankRow(id="1", content="Tea.", at=1e9, layer="l2_fact", current=True)])
    spool.drop_known(again=False)
    assert sent(spool) == ["Coffee.", "Tea."]


def test_a_memory_that_the_bank_does_not_show_is_not_called_stored(sifted):
    spool = sifted(lines(("Tea.", "2025-01-01")))
    spool.settle()
    assert spool.results() == {"missing": 1}


def test_saved_hindsight_pages_lose_their_repeats_and_a_missing_page_is_told(sifted):
    items, warnings = hindsight_items(["One.", "Two.", "Three."]), []
    pages = [{"items": items[:3], "total": 6}, {"items": items[3:4], "total": 6}]
    assert sent(sifted(json.dumps(pages), SourceKind.HINDSIGHT, warnings.append)) == ["Two.", "Three."]
    assert "4 of the bank's 6" in warnings[0]


def test_every_kind_of_source_has_one_way_to_read_files_and_signs_of_its_own():
    assert list(SOURCES) == list(SourceKind)
    assert all(bool(source.read_file) != bool(source.read_pages) for source in SOURCES.values())
    signs = [sign for source in SOURCES.values() for sign in source.signs]
    assert len(signs) == len(set(signs))
