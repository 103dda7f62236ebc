"""A household leaves a real Hindsight server, whose one bank keeps two people apart by tags."""

import json

import pytest

from tests.support.fleet import KEY, running_fleet
from tests.support.hindsight import running_hindsight

pytestmark = pytest.mark.long

ALEX = [
    {"what": "The boat is blue.", "when": "Saturday, June 8, 2024", "who": "user"},
    {"what": "The swim is cold.", "when": "every morning", "where": "Pier 4"},
]
# More than a page, and newer than Alex's, which are therefore on the last one.
KIM = [{"what": f"Stamp number {number} is from Peru."} for number in range(210)]


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("fleet"), hosts={"atlas": ["alex", "kim"]}) as fleet:
        fleet.env["TZ"] = "UTC"
        yield fleet


@pytest.fixture(scope="module")
def hindsight(fleet, tmp_path_factory):
    with running_hindsight(tmp_path_factory.mktemp("hindsight"), fleet.gateway.url, KEY) as server:
        server.retain(ALEX, ["user:alex", "session:1"], "2025-03-01T10:00:00Z")
        server.retain([{"what": "The gate is green."}], ["session:2"], "2025-04-01T10:00:00Z")
        server.retain(KIM, ["user:kim", "session:3"], "2025-05-01T10:00:00Z")
        yield server


def migrate(fleet, source, agent, *more, **options):
    return fleet.run("migrate", source, "--from", "hindsight", "--agent", agent, "--json", *more, **options)


def test_one_persons_facts_arrive_once_with_their_dates_and_without_their_suffixes(fleet, hindsight):
    listed = [item["text"] for item in hindsight.listing("q=boat")["items"]]
    assert listed == ["The boat is blue. | When: Saturday, June 8, 2024 | Involving: user"]

    report = migrate(fleet, hindsight.bank, "alex", "--tag", "user:alex").json
    assert (report["read"], report["stored"], report["dropped"]) == (213, 2, {"filtered": 211})
    assert "no tag: 1 memory" in report["warnings"][0]
    exported = map(json.loads, fleet.run("export", "alex").out.splitlines())
    assert [(line["content"], line["created_at"]) for line in exported] == [
        ("The boat is blue.", "2024-06-08T00:00:00+00:00"),
        ("The swim is cold (every morning; Pier 4).", "2025-03-01T10:00:00+00:00"),
    ]

    again = migrate(fleet, hindsight.bank, "alex", "--tag", "user:alex", "--tag", "").json
    assert (again["stored"], again["dropped"]["already_stored"]) == (1, 2)
    assert not fleet.agent("kim").facts()


def test_with_no_tag_chosen_or_a_wrong_one_the_banks_tags_are_named(fleet, hindsight):
    report = migrate(fleet, hindsight.bank, "kim", "--dry-run").json
    assert report["kept"] == 213 and "user:kim (210), user:alex (2)" in report["warnings"][0]
    assert "user:kim (210)" in migrate(fleet, hindsight.bank, "kim", "--tag", "kim", expect=2).err


def test_a_saved_first_page_is_not_taken_for_the_bank(fleet, hindsight, tmp_path):
    (page := tmp_path / "page.json").write_text(json.dumps(hindsight.listing()))
    assert "100 of the bank's 213" in migrate(fleet, page, "kim", "--dry-run").json["warnings"][0]
