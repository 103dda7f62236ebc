import json

import pytest

from fleetmem.runner.answers import plainly, read_digest, read_extraction, read_reconciliation
from fleetmem.runner.errors import FaultError

FACTS = {"memory": [{"content": "Sam likes tea."}]}
TEXT = json.dumps(FACTS)
PROMPT = '[{"memory_id": "m1"}, {"memory_id": "m2"}]'
ADD = {"op": "ADD", "content": "Sam likes tea."}


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        f"```json\n{TEXT}\n```",
        f"```\n{TEXT}\n```\nThat is all [1].",
        f"Here are the {{facts}}: {TEXT}",
        f'The format is {{"memory": [...]}}, so:\n```json\n{TEXT}\n```',
        f"{TEXT}\nOnce more: {TEXT}",
    ],
)
def test_an_answer_is_found_among_fences_and_prose(text):
    assert read_extraction(text) == FACTS


@pytest.mark.parametrize(
    "answer",
    [
        {"memory": []},
        {"memory": None, "intentions": [], "basic_info": None},
        {"basic_info": {"name": "Sam"}},
        {"facts": [{"content": "It quotes </think> and ```json."}], "note": "done"},
    ],
)
def test_optional_keys_may_be_missing_null_or_extra(answer):
    assert read_extraction(json.dumps(answer)) == answer


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        (" \n", "is empty"),
        ("Noted!", "not JSON"),
        (TEXT[:-2], "cut short"),
        ("{'memory': []}", "not valid JSON"),
        ('{"memory": [],}', "not valid JSON"),
        ("{}", "wrong shape"),
        (f'{{"result": {TEXT}}}', "wrong shape"),
        ('{"memory": ["Sam likes tea."]}', "wrong shape"),
        ('{"memory": [{"text": "Sam likes tea."}]}', "wrong shape"),
        ('{"memory": [], "memories": [{"content": "Sam likes tea."}]}', "wrong shape"),
        ('{"memory": [], "basic_info": "Sam"}', "wrong shape"),
        (f'{{"memory": []}} or {TEXT}', "several"),
    ],
)
def test_an_extraction_that_would_lose_something_is_refused(text, fault):
    with pytest.raises(FaultError, match=fault):
        read_extraction(text)


@pytest.mark.parametrize(
    ("text", "ops"),
    [
        ("Nothing is new: []", []),
        ('[{"op": "NOOP"}]', []),
        ('[{"reason": "known", "ops": []}]', []),
        (json.dumps(ADD), [ADD]),
        (json.dumps([{"ops": [ADD]}]), [ADD]),
        (f"Not [], but {json.dumps([ADD])}", [ADD]),
    ],
)
def test_operations_are_read_in_each_form_that_models_give(text, ops):
    assert read_reconciliation(text, PROMPT) == ops


@pytest.mark.parametrize(
    ("ops", "fault"),
    [
        ([{"content": "x"}], "wrong shape"),
        ([ADD, "and more"], "wrong shape"),
        ([{"op": "ADD"}], "no content"),
        ([{**ADD, "op": "MERGE"}], "unknown kind"),
        ([{**ADD, "op": "UPDATE"}], "no known memory"),
        ([{**ADD, "op": "UPDATE", "memory_id": "m"}], "no known memory"),
        ([{**ADD, "op": "SUPERSEDE", "memory_ids": ["m1", "m3"]}], "no known memory"),
        (
            [{**ADD, "op": "supersede", "memory_ids": ["m1", "m2"]}, {"op": "DELETE", "memory_id": "m1"}],
            "two",
        ),
    ],
)
def test_operations_that_would_be_dropped_are_refused(ops, fault):
    with pytest.raises(FaultError, match=fault):
        read_reconciliation(json.dumps(ops), PROMPT)


def test_an_empty_list_inside_a_cut_answer_is_not_an_honest_nothing():
    with pytest.raises(FaultError, match="cut short"):
        read_digest('[{"op": "create_schema", "tags": [], "content": "The gard')


def test_the_plain_form_survives_being_split_at_backticks():
    answer = [{"content": "Use ```json fences```."}]
    assert json.loads(plainly(answer).split("```json")[1].split("```")[0]) == answer
