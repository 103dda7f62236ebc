import pytest

from fleetmem.node.control.server import answer
from fleetmem.node.gate import admission
from fleetmem.node.gate.admission import RefusedError
from fleetmem.node.gate.pending import Waiting, pending_hits
from fleetmem.protocol.requests import Done, Inject
from fleetmem.protocol.writes import WriteKind
from tests.support.reports import agent, host_spec

SPEC = host_spec(agents=[agent("ops"), agent("a", user_id="shared"), agent("b", user_id="shared")])


@pytest.mark.parametrize(
    ("user", "given_id", "agent_id", "undeclared"),
    [
        ("sam-ops", "ops", "ops", False),
        ("sam-ops", "", "ops", False),
        ("sam-ops", "default_agent", "default_agent", True),
        ("shared", None, None, True),
        ("stranger", "ops", "ops", True),
    ],
)
def test_a_write_goes_to_a_declared_namespace_or_is_parked(user, given_id, agent_id, undeclared):
    write = admission.admit_add(WriteKind.ADD, {"text": "x", "user_id": user, "agent_id": given_id}, SPEC, 0)
    assert (write.agent_id, write.undeclared) == (agent_id, undeclared)
    assert write.body["memory_at"] == "1970-01-01T00:00:00+00:00"


def test_a_singular_agent_id_narrows_a_search_and_a_delete_all():
    body = {"query": "q", "user_id": "shared", "agent_id": "a"}
    assert (
        admission.admit_search(body)["agent_ids"]
        == admission.admit_delete_all(body).body["agent_ids"]
        == ["a"]
    )


def test_nesting_is_limited_where_it_is_said_to_be():
    assert admission.parse_body(b'{"a":' * 32 + b"1" + b"}" * 32)
    with pytest.raises(RefusedError, match="nested"):
        admission.parse_body(b'{"a":' * 33 + b"1" + b"}" * 33)


def test_half_an_emoji_does_not_cost_the_write():
    assert admission.parse_body(rb'{"text": "cut \ud83d, whole \ud83d\ude00"}') == {
        "text": "cut ?, whole \U0001f600"
    }


@pytest.mark.parametrize(
    "line",
    [
        b"\xff",
        b"[]",
        b"[" * 100_000,
        b'{"protocol": 2, "op": "inject", "body": {"secrets": {"r": "hunter2"}}}',
        b'{"protocol": 1, "op": "nothing", "body": {}}',
        b'{"protocol": 1, "op": "inject", "body": {"secrets": ["hunter2"]}}',
    ],
    ids=range(6),
)
async def test_a_bad_control_request_gets_an_error_that_quotes_none_of_it(line):
    async def inject(_):
        return Done()

    reply = await answer(line, {Inject: inject})
    assert set(reply) == {"error"} and "hunter2" not in reply["error"]


@pytest.mark.parametrize(
    ("query", "said", "hits"),
    [
        ("Where are my keys?", "Hello. The key is in the shed. Bye.", ["The key is in the shed."]),
        ("What is the time?", "The key is in the shed.", []),
        ("Where is the key?", "Where is the key?", []),
        ("我的猫叫什么", "天气很好。我的猫叫小白。", ["我的猫叫小白。"]),
        ("我的猫叫什么", "你好吗\uff1f我的猫叫小白\uff01再见", ["我的猫叫小白\uff01"]),
        ("Where is the wiki?", "The wiki is at /w?page=2 now.", ["The wiki is at /w?page=2 now."]),
    ],
)
def test_a_queued_sentence_is_found_by_the_words_that_carry_its_meaning(query, said, hits):
    assert [hit["content"] for hit in pending_hits(query, [Waiting("w", "ops", 0, said)])] == hits
