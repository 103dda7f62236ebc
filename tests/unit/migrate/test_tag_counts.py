import pytest
from click.testing import CliRunner

from fleetmem.cli.main import main
from fleetmem.errors import BadInputError
from fleetmem.migrate.selection import TagCounts
from fleetmem.migrate.sources.rows import Row, SourceKind


def counts(chosen, *tags):
    found = TagCounts(chosen)
    list(found.counting((Row(place="", content="Tea.", source_tags=each), 0.0) for each in tags))
    return found


def test_a_hindsight_bank_with_several_tags_is_not_merged_in_silence():
    warning = counts((), ("user:alex", "session:1"), ("user:alex",), ("user:kim",)).warning(
        SourceKind.HINDSIGHT
    )
    assert "user:alex (2), user:kim (1)" in warning and "--tag" in warning


def test_tags_that_separate_nobody_raise_no_warning():
    assert counts((), ("hermes", "session:1"), ("hermes", "session:2")).warning(SourceKind.HINDSIGHT) is None
    assert counts((), ("python",), ("git",)).warning(SourceKind.RUNTIME_MEMORY) is None


def test_memories_that_are_left_out_for_having_no_tag_are_counted():
    assert "1 memory" in counts(("kim",), ("kim",), ("session:1",)).warning(SourceKind.HINDSIGHT)
    assert counts(("kim", ""), ("kim",), ()).warning(SourceKind.HINDSIGHT) is None


def test_a_tag_that_no_memory_has_is_refused_with_those_that_there_are():
    with pytest.raises(BadInputError, match=r"No memory has the tag Kim\. .*user:kim \(1\)"):
        counts(("Kim",), ("user:kim",)).require_chosen()


def test_several_tags_with_several_agents_are_refused_rather_than_mixed():
    words = "migrate bank bank --from hindsight --tag alex --agent one --tag kim --agent two"
    done = CliRunner().invoke(main, words.split())
    assert done.exit_code == 2 and "once for each agent" in done.stderr
