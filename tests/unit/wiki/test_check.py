import errno
import json
import os
import unicodedata

import pytest

from fleetmem.wiki.front_matter import split_note
from tests.support.odd_input import UNBOUNDED_YAML


def test_a_clean_vault_has_no_findings_and_is_not_written_to(wiki):
    before = sorted(wiki.root.rglob("*"))
    assert wiki.findings() == []
    assert sorted(wiki.root.rglob("*")) == before


def test_a_vault_with_one_fault_of_each_kind_gives_exactly_those(wiki):
    wiki.findings()
    two = "[[NAS]] [[Router]]"
    wiki.page("x/broken", "[[NAS]]\n[[Nowhere]]")
    wiki.page("x/unsure", two, confidence=None)
    wiki.page("x/thin", "[[NAS]] [[NAS#Spares]] [[thin]] ![[photo.png]]")
    wiki.page("x/lonely", two)
    wiki.page("x/unlisted", two, listed=False)
    wiki.page("x/old", two, updated="2020-02-01")
    wiki.append("wiki/home/NAS.md", " [[broken]] [[unsure]] [[thin]] [[unlisted]] [[old]]")
    wiki.append("wiki/_index/log.md", " [[lonely]] [[unlisted]] [[new.pdf]]")
    wiki.write("raw/new.pdf", "pdf")
    wiki.append("raw/clip.md", " edited")

    assert wiki.kinds() == [
        ("broken_link", "wiki/x/broken.md"),
        ("few_links", "wiki/x/thin.md"),
        ("front_matter", "wiki/x/unsure.md"),
        ("not_in_index", "wiki/x/unlisted.md"),
        ("orphan", "wiki/x/lonely.md"),
        ("raw_changed", "raw/clip.md"),
        ("raw_uncompiled", "raw/new.pdf"),
        ("stale", "wiki/x/old.md"),
    ]
    assert "wiki/x/broken.md:14: broken_link: [[Nowhere]] leads to no file." in wiki.run("check").stdout
    assert ("stale", "wiki/x/old.md") not in wiki.kinds("--stale-days", "99999")


WORKING = """
[[nas]] [[NAS.md]] [[home/NAS]] [[wiki/home/NAS|the box]] [[../home/NAS]] [[/wiki/home/NAS]] [[ NAS ]]
[[NAS#Disks RAID 1]] [[NAS#disks: raid 1#Spares]] ![[NAS#^spare-1]] ![[photo.png|200]] [[#Own heading]]
[a](../home/NAS.md#Disks%20RAID%201) [b](Caf%C3%A9.md) ![c](<raw/assets/photo.png>) [d](https://example.org/x)
[e](mailto:sam@example.org) `[[code]]` %% [[comment]] %% <!-- [[html]] --> \\[[escaped]] $[[1,2]]$

| Device | Cost |
|---|---|
| [[NAS\\|the box]] | $5 |

Own heading
-----------
- item
\t- [[NAS]]

  ~~~sh
  if [[ -f x ]]; then echo %%; fi
  ~~~

%%
[[in a long]]

[[comment]]
%%
"""


def test_every_form_of_link_that_obsidian_follows_or_ignores_is_no_finding(wiki):
    wiki.append("wiki/home/Router.md", WORKING + unicodedata.normalize("NFD", "[[CAFÉ]]"))
    assert wiki.findings() == []


@pytest.mark.parametrize(
    ("link", "said"),
    [
        ("[[Deleted]]", "leads to no file"),
        ("[[places/NAS]]", "leads to no file"),
        ("![[photo]]", "leads to no file"),
        ("[x](Gone%20page.md)", "(Gone page.md) leads to no file"),
        ("[[NAS#Fans]]", "names a heading"),
        ("[[NAS#Spares#Disks RAID 1]]", "names a heading"),
        ("![[NAS#^spare-2]]", "names a block"),
        ("[[gateway]]", "Write [[Router|gateway]]"),
        ("| a |\n|---|\n| [[Gone\\|x]] |", "[[Gone]] leads"),
        ("- a\n\t- b\n\t\t- [[Gone]]", "[[Gone]] leads"),
        ("> [!note]\n> [[Gone]]", "[[Gone]] leads"),
        ("[^1]: [[Gone]]", "[[Gone]] leads"),
        ("`%%` costs $5, [[Gone]] $6, 100%% sure", "[[Gone]] leads"),
    ],
)
def test_a_link_that_obsidian_cannot_follow_is_broken(wiki, link, said):
    wiki.append("wiki/places/Café.md", f"\n\n{link}")
    (finding,) = wiki.findings()
    assert finding["kind"] == "broken_link" and said in finding["detail"]


def test_of_two_pages_with_one_name_a_link_means_the_one_in_its_own_folder(wiki):
    wiki.page("places/Router", "# Maps\n[[NAS]] [[Café]]")
    wiki.append("wiki/places/Café.md", " [[Router#Maps]]")
    assert wiki.findings() == []


def test_a_vault_from_windows_or_macos_reads_the_same(wiki):
    wiki.findings()
    for note in list((wiki.root / "wiki").rglob("*.md")):
        note.write_bytes(b"\xef\xbb\xbf" + note.read_bytes().replace(b"\n", b"\r\n"))
        note.rename(unicodedata.normalize("NFD", str(note)))
    wiki.write("raw/Thumbs.db", "x")
    assert wiki.findings() == []


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"title": "NAS: the box"}, "not valid YAML"),
        ({"title": ""}, "title is empty"),
        ({"type": "[a, b]"}, "type must be one value"),
        ({"updated": "01/02/2026"}, "updated is not a date"),
        ({"updated": "2026-02-30"}, "updated is not a date"),
        ({"updated": "2999-01-01"}, "in the future"),
        ({"type": "a\ntype: b"}, "type is given twice"),
    ],
)
def test_bad_front_matter_is_one_finding_that_says_what_is_wrong(wiki, change, said):
    wiki.page("places/Café", "[[NAS]] [[Router]]", **change)
    (finding,) = wiki.findings()
    assert finding["kind"] == "front_matter" and said in finding["detail"]


@pytest.mark.parametrize("sources", ["raw/my notes.md", "[my notes]", "[[my notes]]", "\n- [[raw/my notes]]"])
def test_a_source_counts_however_it_is_cited_and_must_exist(wiki, sources):
    wiki.page("places/Café", "[[NAS]] [[Router]]", sources=sources)
    assert wiki.kinds() == ([] if sources == "[my notes]" else [("broken_link", "wiki/places/Café.md")])
    wiki.write("raw/my notes.md", "text")
    assert wiki.findings() == []


def test_a_changed_or_moved_source_stays_a_finding_until_it_is_accepted(wiki):
    wiki.findings()
    wiki.append("raw/clip.md", " edited")
    (wiki.root / "raw/assets/photo.png").rename(wiki.root / "raw/photo.png")
    wiki.findings()
    assert "is gone, and raw/photo.png has its content" in wiki.findings()[0]["detail"]

    assert wiki.run("accept", "raw/clip.md", "raw/typo.md").exit_code == 2
    assert len(wiki.findings()) == 2
    wiki.run("accept", "raw/clip.md")
    assert wiki.kinds() == [("raw_changed", "raw/assets/photo.png")]
    wiki.run("accept")
    assert wiki.findings() == []
    wiki.append("raw/clip.md", " again")
    assert wiki.kinds() == [("raw_changed", "raw/clip.md")]


@pytest.mark.parametrize(("content", "said"), [('{"format": 2}', "newer fleetmem"), ("{", "is damaged")])
def test_a_record_that_cannot_be_trusted_is_refused_and_kept(wiki, content, said):
    wiki.findings()
    (record,) = wiki.state.rglob("*.json")
    record.write_text(content)
    done = wiki.run("check")
    assert done.exit_code == 1 and said in done.stderr and record.read_text() == content


def test_a_folder_that_cannot_be_read_is_unknown_and_not_taken_for_removed(wiki, monkeypatch):
    wiki.findings()
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("/raw"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    done = wiki.run("check", "--json")
    report = json.loads(done.stdout)
    assert (done.exit_code, report["findings"], report["unread"]) == (3, [], {"raw/": "Permission denied"})


def test_a_loop_of_folders_and_a_pipe_do_not_hang_the_check(wiki):
    (wiki.root / "wiki/home/loop").symlink_to(wiki.root)
    os.mkfifo(wiki.root / "raw/pipe.md")
    assert wiki.findings() == []


def test_a_folder_that_is_no_vault_and_a_record_inside_the_vault_are_refused(wiki):
    wiki.state = wiki.root / "state"
    assert "inside the vault" in wiki.run("check").stderr and not wiki.state.exists()
    wiki.root = wiki.root / "wiki"
    done = wiki.run("check")
    assert done.exit_code == 2 and "has no wiki/ folder" in done.stderr


@pytest.mark.parametrize("text", [text for text in UNBOUNDED_YAML.values() if "*" in text], ids=len)
def test_front_matter_that_expands_without_bound_is_refused(text):
    assert "expands without bound" in split_note(f"---\n{text}tags: *big\n---\n")[0].unreadable


def test_a_tab_after_a_colon_is_read_as_a_space():
    assert split_note("---\ntitle:\tNAS\t\n---\n") == split_note("---\ntitle: NAS\n---\n")
