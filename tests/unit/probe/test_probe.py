from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fleetmem.inventory.problems import InvalidFilesError
from fleetmem.probe.hits import read_reply, says
from fleetmem.probe.suite import Question, draft_suite, load_suite
from fleetmem.probe.verdict import judge

INVENTORY = SimpleNamespace(
    agents={"ops": SimpleNamespace(host="atlas")}, hosts={"atlas": SimpleNamespace(spec="a sidecar")}
)


def load(folder, text):
    (folder / "suite.yaml").write_text(text)
    return load_suite(folder / "suite.yaml", INVENTORY)


def verdict(hits, **question):
    numbered = [{"memory_id": str(number), **hit} for number, hit in enumerate(hits)]
    return judge(Question(ask="q", **question), read_reply({"memories": {"normal": numbered}, "rewrite": {}}))


def chain(*oldest_first):
    return {
        "content": " ".join(oldest_first),
        "evolution_chain": [{"content": v} for v in oldest_first[::-1]],
    }


@pytest.mark.parametrize(
    ("question", "said"),
    [
        (
            "{ask: where, expct: Lisbon}",
            "suite.yaml:3: agents.ops[0].expct: unknown key. Did you mean expect?",
        ),
        ("{ask: where}", "checks nothing"),
        ("{ask: where, expect: x, never: }", "never: has no value"),
        ("{ask: where, never: ''}", "holds no word"),
        ("{ask: where, chain: 'Porto, Lisbon'}", "two values or more"),
        ("{ask: where, expect: New York, never: york}", "both wanted and ruled out"),
        (
            "{ask: where, expect: x}\n  opps: []",
            "agents.opps: the inventory has no such agent. Did you mean ops?",
        ),
        ("{ask: where, expect: x}\nversion: 2", "version"),
    ],
)
def test_a_suite_that_could_mislead_is_refused_with_its_place(tmp_path, question, said):
    with pytest.raises(InvalidFilesError) as caught:
        load(tmp_path, f"agents:\n  ops:\n    - {question}\n")
    assert said in str(caught.value)


def test_values_that_yaml_would_convert_stay_the_words_that_were_typed(tmp_path):
    (probe,) = load(tmp_path, "agents: {ops: [{ask: q, expect: [no, 3.10, 0755, 2026-01-02]}]}")
    assert probe.question.expect == ("no", "3.10", "0755", "2026-01-02")


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(st.lists(st.text() | st.text("ab 1.\"'#:\\\t\n\u00a0\u200b\u4e2d{}$"), max_size=4))
def test_a_draft_loads_and_passes_on_its_own_facts_whatever_they_hold(tmp_path_factory, facts):
    for probe in load(tmp_path_factory.mktemp("draft"), draft_suite("ops", ["Sam is here.", *facts])):
        assert says(probe.question.ask, probe.question.expect[0])


def test_a_draft_asks_twenty_questions_and_expects_each_facts_rarest_word(tmp_path):
    probes = load(tmp_path, draft_suite("ops", [f"The code of the door is {n}." for n in range(100, 200)]))
    assert [probe.question.expect for probe in probes] == [(str(n),) for n in range(100, 200, 5)]


def test_a_phrase_matches_whole_words_and_numbers_in_any_case_and_script():
    assert says("SAM\u2019S  café is on port 22.", "sam's cafe\u0301") and says("on port 22.", "port 22")
    assert says("他住在北京市", "北京") and says("서울에 산다", "서울") and says("uses C++17", "C++")
    assert says("The Volvo is red.", "Volvo.")
    assert not any([says("port 2222", "port 22"), says("Python 3.11", "3"), says("category", "cat")])


def test_the_dates_and_history_that_2x_adds_to_a_hit_are_not_current_values():
    bundle = (
        "Related memories:\n- Current: In Lisbon.\n  When: 2026-03-01\n  History:\n  - In Porto.\n"
        "    When: 2024-01-01\n- Memory: Has a cat.\n  When: 2026-01-01"
    )
    hits = [{"content": "Memory: Likes tea.\nWhen: 2026-03-01"}, {"content": bundle}]
    found = verdict(hits, expect=["tea", "Lisbon", "cat"], never=["2026", "Porto", "memory"])
    assert (found.status, found.rank) == ("pass", 2)


def test_a_chain_must_be_in_order_and_a_rank_within_top():
    hits = [{"content": "Other."}, chain("Berlin", "Porto", "Faro", "Lisbon")]
    assert verdict(hits, chain=["Berlin", "Faro", "Lisbon"], top=2).status == "pass"
    assert "another order" in verdict(hits, chain=["Porto", "Berlin", "Lisbon"]).reasons[0]
    assert "not in its history" in verdict(hits, chain=["Rome", "Lisbon"]).reasons[0]
    assert verdict(hits, expect="Lisbon", top=1).reasons == ("recalled at rank 2, below the top 1",)


@pytest.mark.parametrize(
    "reply", [{"degraded": True, "memories": {}, "rewrite": {}}, {"memories": {}}, [], {}]
)
def test_a_search_that_did_not_really_look_is_unknown(reply):
    assert judge(Question(ask="q", never="x"), read_reply(reply)).status == "unknown"
