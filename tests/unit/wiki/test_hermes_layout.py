"""A vault that Hermes's own wiki skill keeps is judged by that skill's rules."""

import pytest

from fleetmem.hermes.wiki import skeleton
from fleetmem.host.hermes.wiki import fitting
from fleetmem.inventory.profile import Wiki

SCHEMA = "# Schema\nLink with [[wikilinks]].\n\n## Tag taxonomy\n- Things: soil, `garden-tool`\n"
PAGES = {
    "concepts/compost": "[[worms]] [[spade]]",
    "entities/worms": "[[compost]] [[spade]] They eat peel.^[raw/papers/peel.pdf]",
    "entities/spade": "[[compost]] [[worms]]",
}


def page(body, **changes):
    properties = {
        "title": "Page",
        "created": "2020-01-05",
        "updated": "2020-02-01",
        "type": "concept",
        "tags": "[Soil, garden-tool]",
        "sources": "[raw/articles/compost.md]",
    } | changes
    return "---\n" + "".join(f"{k}: {v}\n" for k, v in properties.items() if v is not None) + f"---\n{body}\n"


@pytest.fixture
def vault(wiki):
    wiki.root = wiki.root.with_name("wiki")
    wiki.write("SCHEMA.md", SCHEMA)
    wiki.write("index.md", "## Concepts\n- [[compost]]\n## Entities\n- [[worms]]\n- [[spade]]\n")
    for name in ("log.md", "log-2020.md", "README.md", "_archive/entities/old.md"):
        wiki.write(name, "[[gone]]")
    wiki.write("_meta/topic-map.md", "[[compost]]")
    wiki.write("raw/articles/compost.md", "---\ningested: 2020-01-05\n---\nTurn it weekly.")
    wiki.write("raw/papers/peel.pdf", "pdf")
    for name, body in PAGES.items():
        wiki.write(f"{name}.md", page(body))
    return wiki


def test_a_clean_vault_passes_without_domain_or_confidence(vault):
    assert vault.findings() == []
    assert "Pages: 3. Raw sources: 2." in vault.run("check").stdout


def test_a_vault_that_was_only_just_made_passes(wiki):
    wiki.root = wiki.root.with_name("new")
    wiki.write("SCHEMA.md", SCHEMA)
    wiki.write("index.md", "# Index")
    assert wiki.findings() == []


def test_one_fault_of_each_kind_gives_exactly_those(vault):
    vault.findings()
    vault.write("queries/why.md", page("[[compost]]", type=None))
    vault.append("entities/spade.md", "[[rake]] It digs.^[raw/articles/lost.md]")
    vault.append("raw/papers/peel.pdf", "changed")
    vault.write("raw/transcripts/talk.md", "Nothing yet.")
    assert vault.kinds() == [
        ("broken_link", "entities/spade.md"),
        ("broken_link", "entities/spade.md"),
        ("few_links", "queries/why.md"),
        ("front_matter", "queries/why.md"),
        ("not_in_index", "queries/why.md"),
        ("orphan", "queries/why.md"),
        ("raw_changed", "raw/papers/peel.pdf"),
        ("raw_uncompiled", "raw/transcripts/talk.md"),
    ]


def test_a_tag_must_be_in_the_schema_if_that_lists_tags(vault):
    vault.write("entities/spade.md", page(PAGES["entities/spade"], tags="[soil, tool]"))
    [finding] = vault.findings()
    assert (finding["kind"], finding["line"]) == ("front_matter", 6) and "tag tool " in finding["detail"]
    vault.write("SCHEMA.md", "# Schema\nAnything goes.")
    assert vault.findings() == []


@pytest.mark.parametrize(
    ("ingested", "text", "is_stale"),
    [
        ("2020-06-01", "A new SPADE.", True),
        ("2020-03-01", "A new spade.", False),
        ("2020-06-01", "Spades.", False),
    ],
)
def test_a_page_is_stale_once_a_much_newer_source_names_its_subject(vault, ingested, text, is_stale):
    vault.write("entities/spade.md", page(PAGES["entities/spade"], title="Spade"))
    vault.write("raw/articles/news.md", f"---\ningested: {ingested}\n---\n{text}")
    assert (("stale", "entities/spade.md") in vault.kinds()) is is_stale


def test_a_schema_in_a_vault_of_the_usual_layout_changes_nothing(wiki):
    wiki.write("SCHEMA.md", SCHEMA)
    wiki.page("places/Café", "[[NAS]] [[Router]]", domain=None)
    assert wiki.kinds() == [("front_matter", "wiki/places/Café.md")]


def test_apply_lays_no_second_tree_of_pages_into_it(vault, tmp_path):
    theirs, new = (list(skeleton(Wiki(path=str(root)))) for root in (vault.root, tmp_path / "new"))
    assert fitting(theirs) == [f"{vault.root}/{name}" for name in ("raw", "output", "AGENTS.md")]
    assert fitting(new) == new


def test_an_empty_wiki_folder_does_not_hide_the_pages_beside_it(vault):
    vault.write("wiki/_index/index.md", "# Index")
    vault.append("entities/spade.md", "[[rake]]")
    assert vault.kinds() == [("broken_link", "entities/spade.md")]
