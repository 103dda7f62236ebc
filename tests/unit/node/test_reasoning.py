"""What the meter hands on of a model's text."""

import json

import pytest

from fleetmem.node.meter.answers import Answer, clean_content, has_reasoned, parse_reply, read_answer
from fleetmem.runner.answers import read_extraction

FACTS = {"memory": [{"content": "Sam likes tea."}]}
ANSWER = json.dumps(FACTS)
DRAFT = 'The shape is {"memory": [...]}, or ```json\n{"memory": []}\n``` or [.'


def cleaned(content, **more):
    body = json.dumps({"choices": [{"message": {"content": content, **more}, "finish_reason": "stop"}]})
    reply = parse_reply(body.encode())
    clean_content(reply)
    return reply


def handed_on(content):
    return cleaned(content)["choices"][0]["message"]["content"]


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        *((f"<{n}>", f"</{n}>") for n in ("think", "thinking", "thought", "Reasoning", "seed:think")),
        ('<thought channel="x">', "</thought>"),
        ("<think>", "</thinking>"),
        ("[THINK]", "[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<|begin_of_thought|>", "<|end_of_thought|>"),
        ("<|channel>thought\n", "<channel|>"),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ],
)
def test_reasoning_is_no_part_of_the_answer_wherever_it_stands(opening, closing):
    thought = opening + DRAFT + closing
    for text in (
        thought + ANSWER,
        f"{thought}\n{thought}\n```json\n{ANSWER}\n```",
        f"Sure! {thought} {ANSWER}",
        ANSWER + thought,
        f"{DRAFT}{closing}\n{ANSWER}",  # the opening tag was part of the prompt
    ):
        reply = cleaned(text)
        assert read_answer(reply, "extract") is Answer.WHOLE and has_reasoned(reply), text
        assert read_extraction(handed_on(text)) == FACTS, text


def test_a_whole_draft_or_a_quoted_tag_in_the_reasoning_is_not_the_answer():
    draft = json.dumps({"memory": [{"content": "A draft."}]})
    assert handed_on(f"{draft}\n</think>\n{ANSWER}") == ANSWER
    assert handed_on(f"<think>Sam wrote </think> there. So {draft}</think>{ANSWER}") == ANSWER


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"memory": [{"content": "Sam types <thought>[x]</thought> and </think>{"}]}, indent=1),
        "Sam asked what <think> means.",
        "Sam strips the </think> tag, and <thought>this</thought> too.",
    ],
)
def test_a_tag_that_a_memory_or_a_summary_speaks_of_stays(text):
    assert handed_on(text) == text and handed_on(f"<think>Hm.</think>{text}") == text
    assert read_answer(cleaned(text), "other") is Answer.WHOLE and not has_reasoned(cleaned(text))


def test_reasoning_that_never_ends_is_a_cut_answer_even_with_a_draft_in_it():
    assert read_answer(cleaned(f"<thought>It could be {ANSWER}"), "extract") is Answer.CUT


def test_reasoning_shows_without_a_count_of_its_tokens_and_an_empty_block_is_none():
    assert has_reasoned(cleaned(ANSWER, reasoning="Hm."))
    assert not has_reasoned(cleaned(f"<think>\n\n</think>{ANSWER}"))


@pytest.mark.parametrize("escaped", [True, False])
@pytest.mark.parametrize(
    ("written", "stored"),
    [
        ("tea \ud83d", "tea \ufffd"),
        ("\ude00\ud83d tea", "\ufffd\ufffd tea"),
        ("\ud83d\U0001f600", "\ufffd\U0001f600"),
        ("the text \\ud83d", "the text \\ud83d"),
    ],
)
def test_half_a_character_is_replaced_and_a_whole_one_is_kept(written, stored, escaped):
    text = json.dumps({"memory": [{"content": written}]}, ensure_ascii=escaped)
    assert read_extraction(handed_on(text)) == {"memory": [{"content": stored}]}


def test_a_character_whose_bytes_were_cut_spoils_no_reply():
    assert parse_reply(b'{"model": "tea \xf0\x9f"}') == {"model": "tea \ufffd"}
