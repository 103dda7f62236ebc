import pytest

from fleetmem.node.meter.answers import Answer, Blame, embedding_widths, read_answer
from fleetmem.node.meter.quirks import Quirks, learn
from fleetmem.node.meter.refusals import refusal


@pytest.mark.parametrize(
    ("content", "finish", "spent", "expected"),
    [
        ('```json\n{"memory": []}\n```', "stop", 9, Answer.WHOLE),
        ('<think>maybe [ or {</think>\n[{"op": "ADD"}]', "stop", 9, Answer.WHOLE),
        ('Here [as asked] it is: {"memory": ["a ] in \\" text"]} Bye.', "stop", 9, Answer.WHOLE),
        ("", "length", 16000, Answer.CUT),
        ('[{"op": "ADD"}]', "length", 16000, Answer.CUT),
        ('[{"op": "ADD"}, {"op": "ADD", "content": "the gar', "stop", 767, Answer.CUT),
        ("<think>Let me see. [] would do, or", "stop", 767, Answer.CUT),
        (" \n", "stop", 4, Answer.EMPTY),
        (None, "stop", 0, Answer.ABSENT),
        ("Noted!", "stop", 4, Answer.NOT_JSON),
        ("[]", "content_filter", 4, Answer.FILTERED),
    ],
)
def test_only_a_whole_answer_is_an_answer(content, finish, spent, expected):
    reply = {
        "choices": [{"message": {"content": content}, "finish_reason": finish}],
        "usage": {"completion_tokens": spent},
    }
    assert read_answer(reply, "reconcile") is expected


@pytest.mark.parametrize("reply", [{}, {"choices": []}, {"choices": [None]}, {"choices": "x", "usage": 3}])
def test_a_reply_of_another_shape_holds_no_answer(reply):
    assert read_answer(reply, "extract") is Answer.ABSENT


def test_a_vectors_width_is_read_in_both_encodings():
    data = [{"embedding": [0.5] * 3}, {"embedding": "A" * 16}, {"embedding": "AAAAAA=="}, {"embedding": None}]
    assert embedding_widths({"data": data}) == [3, 3, 1, 0]


@pytest.mark.parametrize(
    ("status", "header", "blame", "pause"),
    [
        (401, None, Blame.OUTAGE, None),
        (429, "7", Blame.OUTAGE, 7),
        (503, "Thu, 01 Jan 1970 00:01:00 GMT", Blame.OUTAGE, 50),
        (429, "soon", Blame.OUTAGE, None),
        (429, "999999", Blame.OUTAGE, 3600),
        (502, None, Blame.UNCLEAR, None),
        (400, None, Blame.REJECTED, None),
    ],
)
def test_a_refusal_is_blamed_without_quoting_the_gateway(status, header, blame, pause):
    headers = {"retry-after": header} if header else {}
    failure = refusal(status, {"error": {"message": "bad key sk-abc", "code": "sk-abc"}}, headers, now=10)
    assert (failure.blame, failure.retry_after) == (blame, pause) and "sk-abc" not in failure.reason


@pytest.mark.parametrize(
    ("complaint", "mended"),
    [
        ("Unsupported parameter: 'max_tokens'", {"max_completion_tokens": 16000}),
        ("400: max_tokens: 16000 > 8,192, the most for this model", {"max_tokens": 8192}),
        ("max_tokens must be in [1, 4096]", {"max_tokens": 4096}),
        ("max_tokens is too large", {"max_tokens": 8000}),
        ("The maximum context length is 12000 tokens, and 1500 are in the messages", {"max_tokens": 8000}),
    ],
)
def test_a_refused_cap_is_sent_again_in_a_form_that_is_taken(complaint, mended):
    assert learn(Quirks(), {"max_tokens": 16000}, complaint).shape({}, 16000) == mended


def test_a_complaint_about_something_else_teaches_nothing():
    assert learn(Quirks(), {"max_tokens": 16000}, "The prompt was flagged.") is None
    assert learn(Quirks(), {"max_tokens": 300}, "max_tokens is too large") is None
    assert learn(Quirks(), {"input": "x"}, "dimensions is not supported") is None
