"""A gateway's error is told by its cause, with what to do about it."""

import json

import pytest

from fleetmem.node.meter.answers import Blame, parse_reply
from fleetmem.node.meter.refusals import refusal

OUTAGE, REJECTED = Blame.OUTAGE, Blame.REJECTED


def told(status, body):
    return refusal(status, parse_reply(json.dumps(body).encode()), {}, 0)


@pytest.mark.parametrize(
    ("status", "error", "blame", "reason", "fix"),
    [
        (402, {"code": 402, "message": "more credits, or fewer max_tokens"}, OUTAGE, "balance", "min_output"),
        (429, {"type": "insufficient_quota"}, OUTAGE, "(insufficient_quota)", "balance"),
        (400, {"code": "400", "type": "budget_exceeded"}, OUTAGE, "(budget_exceeded)", "budget"),
        (402, {"type": "budget_exceeded"}, OUTAGE, "(budget_exceeded)", "budget"),
        (
            400,
            {"code": 400, "type": "exceed_context_size_error"},
            REJECTED,
            "(exceed_context_size",
            "ctx-size",
        ),
        (400, {"message": "litellm.ContextWindowExceededError"}, REJECTED, "context", "context"),
        (400, {"code": "400", "type": "no_db_connection"}, OUTAGE, "accept the key", "api_key"),
        (403, {"type": "virtual_key_blocked"}, OUTAGE, "(virtual_key_blocked)", "headers"),
        (404, {"code": "DeploymentNotFound"}, OUTAGE, "(DeploymentNotFound)", "model's name"),
        (401, {"type": "key_model_access_denied"}, OUTAGE, "not to this key", "may use the model"),
        (400, {"code": "content_filter"}, REJECTED, "content filter", "filter"),
        (400, {"message": '"tiny" does not support thinking'}, REJECTED, "thinking", "thinking.style"),
        (429, {"status": "RESOURCE_EXHAUSTED"}, OUTAGE, "(RESOURCE_EXHAUSTED)", "rate limit"),
    ],
)
def test_the_cause_is_named_wherever_the_gateway_puts_it(status, error, blame, reason, fix):
    for body in ({"error": error}, [{"error": error}], {"detail": error}, error):
        failure = told(status, body)
        assert failure.blame is blame and reason in failure.reason and fix in failure.fix


def test_a_cause_that_fleetmem_does_not_know_is_still_named_and_a_vague_one_is_not():
    assert told(400, {"error": {"type": "tool_use_failed"}}).reason.endswith("400 (tool_use_failed)")
    assert told(400, {"error": {"type": "invalid_request_error", "code": None}}).reason.endswith("400")


def test_the_gateways_own_words_are_never_repeated():
    failure = told(401, {"error": dict.fromkeys(("type", "code", "status", "message"), "sk-5ecret")})
    assert "5ecret" not in repr(failure)


def test_a_prompt_that_speaks_of_a_budget_is_no_outage():
    echo = {"error": {"message": "Invalid input: my budget has been exceeded"}}
    assert told(400, echo).blame is REJECTED
