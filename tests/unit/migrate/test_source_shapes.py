"""A source that stops at a limit is not taken for whole, and JSON is read however it was laid out."""

import json

import pytest

from fleetmem.errors import BadInputError
from fleetmem.migrate.sources import runtime_memory
from fleetmem.migrate.sources.rows import Reading, SourceKind
from tests.support.other_stores import hindsight_items

TEA, OSLO = {"content": "Tea.", "timestamp": "2025-01-01"}, {"content": "Oslo.", "category": "places"}


@pytest.mark.parametrize(("rows", "warned"), [(999, False), (1000, True), (1001, False)])
def test_an_export_that_ends_where_mem_export_stops_points_to_the_database(tmp_path, rows, warned):
    (path := tmp_path / "export.json").write_text(json.dumps([{}] * rows))
    warnings = []
    assert sum(1 for _ in runtime_memory.read(path, Reading(0, warn=warnings.append))) == rows
    assert ["memories.db" in warning for warning in warnings] == [True] * warned


@pytest.mark.parametrize("wrap", [lambda items: items, lambda items: {"items": items}])
def test_saved_hindsight_items_without_their_total_are_not_taken_for_the_whole_bank(imported, wrap):
    found = imported(wrap(hindsight_items(["One.", "Two."])), SourceKind.HINDSIGHT)
    assert found.texts == ["One.", "Two."] and "may be missing" in found.warnings[0]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps([TEA, OSLO]),
        "\ufeff\r\n" + json.dumps([OSLO, TEA], indent=2).replace("\n", "\r\n"),
        f"{json.dumps([TEA])}\n{json.dumps([OSLO])}\n",
        f"{json.dumps([TEA])}\n{json.dumps(OSLO)}\n",
        f"{json.dumps(TEA, indent=2)}\n{json.dumps(OSLO, indent=2)}\n",
    ],
)
def test_an_array_or_indented_objects_are_read_like_lines(imported, text):
    found = imported(text, SourceKind.JSONL)
    assert (found.texts, found.memories[0].at, found.bad) == (["Tea.", "Oslo."], 1735689600, [])


def test_a_bad_item_of_an_array_is_named_and_stops_nothing(imported):
    found = imported([TEA, "loose", [OSLO], None, OSLO], SourceKind.JSONL)
    assert found.texts == ["Tea.", "Oslo."]
    assert found.bad == [(f"source: item {number}", "it is not an object") for number in (2, 3, 4)]


def test_an_empty_array_is_said_to_hold_nothing(imported):
    assert "holds no memories" in imported([], SourceKind.JSONL).warnings[0]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps([TEA, OSLO])[:-9], "not whole JSON"),
        (json.dumps({"results": [TEA]}, indent=2), "a list under `results`"),
        (json.dumps([OSLO | {"outcome_score": 0}]), "--from runtime-memory"),
        (json.dumps(hindsight_items(["One."])), "--from hindsight"),
        (json.dumps(OSLO | {"outcome_score": 0, "archived": True}) + "\n{}", "--from runtime-memory"),
    ],
)
def test_an_array_that_is_cut_wrapped_or_another_stores_is_refused_by_name(imported, text, cause):
    with pytest.raises(BadInputError, match=cause):
        imported(text, SourceKind.JSONL)


@pytest.mark.parametrize(
    "written",
    [
        "2025/03/01 09:30",
        "2025/3/1 09:30",
        "1.3.2025 09:30",
        "1 Mar 2025 09:30",
        "March 1, 2025 09:30",
        "1740821400",
        "2025-03-01 9:30",
        "Mar 1, 2025, 9:30:00\u202fAM",
        "2025-03-01 12:30 pm +03:00",
        "2025-03-01T09:30:00 UTC",
    ],
)
def test_a_time_that_can_mean_only_one_thing_is_read_however_a_spreadsheet_wrote_it(imported, written):
    found = imported([{"content": "Tea.", "created_at": written, "importance": ""}], SourceKind.JSONL)
    assert [memory.at for memory in found.memories] == [1740821400]


def test_a_slip_in_an_array_is_refused_with_its_line(imported):
    with pytest.raises(BadInputError, match="source:3 is not whole JSON"):
        imported('[\n{"content": "Tea."},\n{"content": "Oslo.",},\n{"content": "Rye."}\n]', SourceKind.JSONL)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("kind", "rows"),
    [
        (SourceKind.HINDSIGHT, hindsight_items(["Tea.", "Oslo."])),
        (SourceKind.RUNTIME_MEMORY, [row | {"outcome_score": 0} for row in (TEA, OSLO)]),
    ],
)
def test_a_stores_rows_are_read_one_after_another_as_jq_prints_them(imported, kind, rows, indent):
    assert imported("\n".join(json.dumps(row, indent=indent) for row in rows), kind).texts == [
        "Tea.",
        "Oslo.",
    ]


def test_a_line_above_an_export_is_named_as_the_cause(imported):
    with pytest.raises(BadInputError, match=r"source is text.* Remove any lines above its JSON"):
        imported('Exported 1 memory\n{"working_memory": []}', SourceKind.MNEMOSYNE)


def test_a_decimal_comma_and_semicolons_between_tags_are_read(imported):
    rows = [TEA | {"importance": "0,8", "tags": "a; b"}, OSLO | {"importance": "0,2", "tags": "b"}]
    assert imported(rows, SourceKind.JSONL, tags=("b",), min_importance=0.5).texts == ["Tea."]


def test_an_export_with_capitalised_keys_keeps_all_that_it_holds(imported):
    row = TEA | {"layer": "l2_fact", "owner": "user", "fields": {"a": 1}}
    capitalised = {key.title(): value for key, value in row.items()}
    assert imported(capitalised, SourceKind.JSONL).memories == imported(row, SourceKind.JSONL).memories
