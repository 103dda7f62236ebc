import itertools
import json

import pytest

from fleetmem.demo import model
from fleetmem.demo.embedding import cosine, embed
from fleetmem.demo.sentences import topic_facts


def alike(first, second, width=256):
    return cosine(embed(first, width), embed(second, width))


def extracted(new, history=""):
    prompt = f"You are a Memory Extractor\n{history}\n## New Messages\n\n{new}\n\n---\n\n## Memory Date\n"
    return json.loads(model.answer(prompt).removeprefix("```json").removesuffix("```"))


def test_sentences_become_facts_intentions_and_a_name():
    found = extracted("Hi! My name is Ada. The router is at 10.0.0.1. What is that? Remind me to water.")
    assert [memory["content"] for memory in found["memory"]] == ["The router is at 10.0.0.1."]
    assert [intention["content"] for intention in found["intentions"]] == ["Remind me to water."]
    assert found["basic_info"] == {"name": "Ada"}


def test_only_the_users_new_words_are_remembered():
    turn = [{"role": "user", "content": "The cat is grey."}, {"role": "assistant", "content": "It is so."}]
    found = extracted(json.dumps(turn), history="The dog is brown.")
    assert [memory["content"] for memory in found["memory"]] == ["The cat is grey."]


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (["the cat is GREY."], []),
        (["The cat is black."], [("SUPERSEDE", "m1", "The cat is black.")]),
        (["The dog is grey."], [("ADD", None, "The dog is grey.")]),
        (["The cat is red.", "The cat is white."], [("SUPERSEDE", "m1", "The cat is white.")]),
    ],
)
def test_the_subject_and_value_decide_how_a_fact_is_reconciled(new, expected):
    operations = model.reconcile({"m1": "The cat is grey."}, new)
    assert [(each["op"], each.get("memory_id"), each["content"]) for each in operations] == expected


@pytest.mark.parametrize("width", [128, 256, 1024])
def test_facts_of_one_topic_cluster_and_are_no_duplicates(width):
    vectors = [embed(fact, width) for fact in topic_facts("garden", 20)]
    assert all(0.55 < cosine(*pair) < 0.92 for pair in itertools.combinations(vectors, 2))
    assert alike(topic_facts("garden", 1)[0], topic_facts("boat", 1)[0], width) < 0.55


def test_a_fact_and_its_question_find_their_subject_among_many_lookalikes():
    bank = [embed(f"The server {number} port is closed.", 128) for number in range(1000) if number != 7]
    old = embed("The server 7 port is open.", 128)
    for text, floor in [("The server 7 port is closed.", 0.85), ("What is the server 7 port?", 0.6)]:
        asked = embed(text, 128)
        assert cosine(asked, old) > max(floor, *(cosine(asked, other) for other in bank))


def test_two_embedders_do_not_understand_each_other():
    assert cosine(embed("The cat is grey.", 256, "one"), embed("The cat is grey.", 256, "other")) < 0.3
