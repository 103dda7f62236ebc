"""Hindsight appends when, where, who and why to a fact, and keeps people apart by tags."""

from datetime import UTC, datetime

import pytest

from fleetmem.migrate.sources.hindsight import plain_fact
from fleetmem.migrate.sources.rows import SourceKind

SAID = "2026-07-04T10:00"


def page(*items):
    common = {"mentioned_at": f"{SAID}:00+00:00", "fact_type": "world"}
    return {"items": [{"id": str(n)} | common | item for n, item in enumerate(items)], "total": len(items)}


@pytest.mark.parametrize(
    ("suffix", "kept", "dated"),
    [
        ("When: 2024-06-08", "", "2024-06-08T00:00"),
        ("When: 2024-06-08T15:30:00+02:00", "", "2024-06-08T13:30"),
        ("When: Saturday, June 8, 2024 | Involving: Alex (user)", "", "2024-06-08T00:00"),
        ("When: on the 8th of June 2024. | Where: Bergen", "", "2024-06-08T00:00"),
        ("When: 2024-06-08 (Saturday) | Where: N/A", "", "2024-06-08T00:00"),
        ("When: 2024年6月8日", "", "2024-06-08T00:00"),
        ("When: July 4, 2026", "", SAID),
        ("When: on June 8th, 2024 at 3pm", " (on June 8th, 2024 at 3pm)", "2024-06-08T00:00"),
        ("When: in March 2024", " (in March 2024)", "2024-03-01T00:00"),
        ("When: 2019", " (2019)", "2019-01-01T00:00"),
        ("When: 2026-08-01", " (2026-08-01)", SAID),
        ("When: March 3, 1965", " (March 3, 1965)", SAID),
        ("When: every morning", " (every morning)", SAID),
        ("When: until June 8, 2024", " (until June 8, 2024)", SAID),
        ("When: 01/02/2024", " (01/02/2024)", SAID),
        ("When: 2024-02-30", " (2024-02-30)", SAID),
        ("Where: Pier 4 | Involving: Alex, Kim | To see whales", " (Pier 4; Alex, Kim; To see whales)", SAID),
    ],
)
def test_the_suffix_becomes_the_date_and_what_else_it_tells_stays(imported, suffix, kept, dated):
    [memory] = imported(page({"text": f"Alex sails from Bergen. | {suffix}"}), SourceKind.HINDSIGHT).memories
    assert memory.content == f"Alex sails from Bergen{kept}."
    assert memory.at == datetime.fromisoformat(dated).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize("text", ["Use ls | less to page.", "Plan:\n| What | When: soon |\n| a | b |"])
def test_a_bar_that_opens_no_suffix_is_left_alone(imported, text):
    assert imported(page({"text": text}), SourceKind.HINDSIGHT).texts == [text]


def test_one_sentence_about_two_days_is_two_memories(imported):
    items = ({"text": f"Alex ran a marathon | When: {year}-05-01"} for year in (2023, 2024))
    assert len(imported(page(*items), SourceKind.HINDSIGHT).memories) == 2


def test_a_fact_that_was_imported_with_its_suffix_keeps_its_key(imported):
    text = "Alex moved | When: 2024-06-08"
    [as_listed] = imported({"content": text, "created_at": SAID}, SourceKind.JSONL).memories
    assert imported(page({"text": text}), SourceKind.HINDSIGHT).memories[0].key == as_listed.key


HOUSEHOLD = page(
    {"text": "Alex sails.", "tags": ["user:alex", "session:1"]},
    {"text": "Kim rows.", "tags": ["user:kim", "session:2"]},
    {"text": "The boat is blue.", "tags": ["session:3", "parent:1"]},
)


@pytest.mark.parametrize(
    ("tags", "texts"),
    [
        (("user:kim",), ["Kim rows."]),
        (("user:kim", "user:alex"), ["Alex sails.", "Kim rows."]),
        (("user:kim", ""), ["Kim rows.", "The boat is blue."]),
        (("session:3",), ["The boat is blue."]),
    ],
)
def test_only_the_memories_with_a_chosen_tag_are_sent(imported, tags, texts):
    assert imported(HOUSEHOLD, SourceKind.HINDSIGHT, tags=tags).texts == texts


@pytest.mark.parametrize("kind", [SourceKind.JSONL, SourceKind.RUNTIME_MEMORY])
@pytest.mark.parametrize("spelt", [["a", "kim"], '["a", "kim"]', "a, kim"])
def test_the_other_sources_are_chosen_by_tag_too(imported, kind, spelt):
    rows = [{"content": "Rows.", "tags": spelt}, {"content": "Sails.", "tags": ["alex"]}]
    assert imported(rows, kind, tags=("kim",)).texts == ["Rows."]


@pytest.mark.parametrize("hours", ["9:00-11:00", "10:00-11:00"])
def test_a_span_of_hours_is_not_taken_for_a_time_and_its_zone(hours):
    fact, at = plain_fact(f"Alex sailed | When: June 8, 2024 {hours}", 1.8e9, UTC)
    assert (fact, at) == (f"Alex sailed (June 8, 2024 {hours})", 1717804800)
