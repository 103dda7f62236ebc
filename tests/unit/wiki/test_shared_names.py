"""A page is often named after the source that it was compiled from."""

import pytest


@pytest.mark.parametrize("raw", ["raw/compost.md", "raw/articles/from the web/compost.md"])
@pytest.mark.parametrize("sources", ["[compost.md]", "compost", '["[[compost]]"]', "[[Compost.md]]"])
def test_under_sources_a_name_means_the_source_and_elsewhere_the_page(wiki, raw, sources):
    wiki.write(raw, "Turn it weekly.")
    wiki.page("garden/compost", "[[NAS]] [[Router]]", sources=sources)
    wiki.append("wiki/home/NAS.md", " [[compost]]")
    assert wiki.findings() == []


def test_a_link_to_the_page_does_not_compile_its_namesake(wiki):
    wiki.write("raw/compost.md", "Turn it weekly.")
    wiki.page("garden/compost", "[[NAS]] [[Router]]")
    wiki.append("wiki/home/NAS.md", " [[compost]]")
    assert wiki.kinds() == [("raw_uncompiled", "raw/compost.md")]


def test_several_sources_on_one_line_each_count(wiki):
    wiki.write("raw/a.md", "a")
    wiki.write("raw/b.pdf", "b")
    wiki.page("places/Café", "[[NAS]] [[Router]]", sources="a.md, b.pdf")
    assert wiki.findings() == []
