"""Browsing the catalog, naming whose each memory is, and finding the one that an agent quotes."""

import json

import pytest

from fleetmem.node.catalog.file import CatalogEntry, CatalogFile
from fleetmem.node.catalog.reader import CatalogReader
from fleetmem.node.memories.edits import meant_by
from fleetmem.node.memories.owners import Owners
from fleetmem.node.memories.trails import trail_of
from fleetmem.node.redaction import texts
from tests.support.reports import host_spec

OPS = ("sam-ops", "ops")


def entry(name, content="text", ids=OPS, layer="l2_fact", at=1, **more):
    links = {key: json.dumps(value) if isinstance(value, list) else value for key, value in more.items()}
    return CatalogEntry(name, name, *ids, "s", layer, content, at, None, **links)


@pytest.fixture
def shelve(tmp_path):
    file = CatalogFile(tmp_path / "catalog.db")
    file.ensure()
    with file.opened() as db:
        yield lambda *entries: file.replace([each.key for each in entries], entries) or CatalogReader(db)


def test_pages_of_a_listing_give_each_memory_once_though_many_share_a_second(shelve):
    own = [entry(f"m{n}", at=n // 4, ids=OPS if n % 3 else ("sam-ops", "")) for n in range(11)]
    reader, seen, before = shelve(*own, entry("other", ids=("sam-main", "main"))), [], None
    while page := reader.newest([OPS], bool, 0, before, 3):
        seen, before = seen + [each for _, each in page], page[-1][0]
    assert seen == own[::-1]
    assert list(reader.namespaces()) == [("sam-main", "main"), OPS]
    assert [len(reader.beginning_with(start, 3)) for start in ("m1", "m", "o", "%")] == [1, 3, 1, 0]


def test_a_schema_falls_only_with_the_last_of_its_facts(shelve):
    old, new = entry("old", current=False), entry("new", replaces=["old"])
    alone = entry("alone", layer="l6_schema", evidence=["old", "gone"])
    reader = shelve(old, new, entry("x"), alone, entry("shared", layer="l6_schema", evidence=["new", "x"]))
    owners = Owners(host_spec(), [])
    trail = trail_of(new, reader, owners)
    assert [memory.id for memory in trail.falls_with] == ["old", "alone"] and len(trail.supports) == 2
    assert trail_of(alone, reader, owners).unknown == ("The bank no longer has 1 fact that it rested on.",)


def test_a_stray_namespace_never_takes_the_name_of_an_agent():
    owners = Owners(host_spec(), [OPS, ("old", "ops"), ("sam-temp", "temp"), ("fleetmem-canary", "c")])
    assert owners.picked_by(["ops"]) == {OPS: "ops"}
    assert {"old/ops", "temp"} <= set(owners.picked_by(["*"]).values()) and not owners.matching(["c"])


def test_a_quoted_memory_must_have_the_same_words():
    red, not_red = entry("a", "The car is red."), entry("b", "The car is not red.")
    turn = entry("c", "[user]: Well. The bike is blue.", layer="l1_raw")
    found = [red, not_red, turn, entry("d", "The bike is blue and old.")]
    assert [meant_by(quoted, found) for quoted in ("the car is RED", "The car", "The bike is blue.")] == [
        [red],
        [],
        [turn],
    ]


def test_redaction_reaches_every_text_and_no_id():
    secret = "s3cret-value"
    said = {"data": [{"role": "user", "content": [{"text": f"a {secret} b"}]}], "metadata": {"key": secret}}
    assert secret not in str(texts.body_without(said, [secret]))
    kept = {"user_id": secret, "memories": [{"key": secret, "carried": {"row": {"content": secret}}}]}
    assert texts.body_without(kept, [secret]) == kept


@pytest.mark.parametrize(
    ("said", "kept"),
    [
        (
            "We use postgres: postgres://postgres:postgres@db",
            "We use postgres: postgres://postgres:[redacted]@db",
        ),
        ("smb://sam:Zebra9horse@nas, so Zebra9horse", "smb://sam:[redacted]@nas, so [redacted]"),
        ("https://example.com:8080/a@b and me@host:22", "https://example.com:8080/a@b and me@host:22"),
    ],
)
def test_a_password_in_a_url_goes_and_an_ordinary_word_stays(said, kept):
    assert texts.without(said, texts.known_among([said], ())) == kept
