"""Whatever is sent to the gate or the control socket is refused, or is fit to act on."""

import contextlib
import json
from datetime import UTC, datetime

import pytest
from hypothesis import example, given

from fleetmem.node.control.server import answer
from fleetmem.node.gate import admission
from fleetmem.node.gate.admission import RefusedError
from fleetmem.node.gate.pending import Waiting, pending_hits
from fleetmem.protocol.imports import Accepted, Import
from fleetmem.protocol.writes import WriteKind
from tests.support.odd_input import changes_to, fuzz, json_with
from tests.support.reports import NOW, host_spec

SPEC = host_spec()
BODY = {"user_id": "sam-ops", "text": "x", "query": "x", "content": "x"}
KEYS = (
    "data text messages contents content user_id user_ids agent_id agent_ids session_ids memory_at metadata"
    " query role limit min_score reader"
)


@fuzz(80)
@given(changes_to(KEYS))
@example({"metadata": '{"a": 1e999}'})
@example({"memory_at": '"0001-01-01T00:00:00Z"'})
@example({"memory_at": '"2999-01-01"'})
@example({"limit": "null"})
def test_any_body_is_refused_or_can_be_stored_and_read_back(changes):
    for admit in (
        lambda body: admission.admit_add(WriteKind.ADD, body, SPEC, NOW).body,
        lambda body: admission.admit_add(WriteKind.ADD_EXTRACTED, body, SPEC, NOW).body,
        lambda body: admission.admit_edit(WriteKind.UPDATE, "id", body).body,
        lambda body: admission.admit_delete_all(body).body,
        admission.admit_search,
    ):
        with contextlib.suppress(RefusedError):
            admitted = admit(admission.parse_body(json_with(BODY, changes).encode()))
            assert json.dumps(admitted, ensure_ascii=False, allow_nan=False).encode()
            assert type(admitted.get("limit", 0)) is int
            if "query" not in admitted and "memory_at" in admitted:
                assert 1000 <= datetime.fromisoformat(admitted["memory_at"]).year <= 2028


@pytest.mark.parametrize("key", ["agent_ids", "session_ids"])
@pytest.mark.parametrize("named", [[""], [None], "", 0, False, {}], ids=repr)
def test_a_delete_all_whose_scope_came_out_blank_erases_nothing(key, named):
    with pytest.raises(RefusedError, match=key):
        admission.admit_delete_all({"user_id": "sam", key: named})


def test_a_delete_all_cannot_hold_up_its_user_with_a_million_rounds():
    many = list(map(str, range(1000)))
    with pytest.raises(RefusedError, match="at most"):
        admission.admit_delete_all({"user_id": "sam", "agent_ids": many, "session_ids": many})


def test_a_search_for_millions_of_hits_is_cut_down_and_a_listing_is_not():
    asked = BODY | {"limit": 10**7}
    assert (admission.admit_search(asked)["limit"], admission.admit_listing(asked)["limit"]) == (
        10_000,
        10**7,
    )


def test_facts_that_are_all_blank_are_refused():
    with pytest.raises(RefusedError, match="required"):
        admission.admit_add(WriteKind.ADD_EXTRACTED, BODY | {"contents": ["", " "]}, SPEC, NOW)


@pytest.mark.timeout(20)
def test_a_long_row_of_dots_in_a_queued_write_does_not_hang_a_search():
    said = "." * 100_000 + "x\nThe key is here."
    assert pending_hits("key", [Waiting("w", "ops", 0, said)])[0]["content"] == "The key is here."


@fuzz(60)
@given(changes_to("content at key valid_until tags fields history layer owner"))
@example({"at": "NaN"})
@example({"at": "1e30"})
@example({"valid_until": "1e30"})
@example({"layer": '"user"'})
async def test_an_import_is_refused_or_is_fit_for_the_runner(changes):
    taken = []

    async def accept(request):
        taken.extend(request.memories)
        return Accepted(memories=1)

    memory = json_with({"content": "hunter2", "at": NOW, "key": "k"}, changes)
    line = f'{{"protocol": 1, "op": "import", "body": {{"agent": "ops", "memories": [{memory}]}}}}'
    reply = await answer(line.encode(), {Import: accept})
    assert ("result" in reply) == bool(taken) and "hunter2" not in str(reply)
    for memory in taken:
        assert json.dumps(memory.model_dump(), ensure_ascii=False, allow_nan=False).encode()
        assert all(datetime.fromtimestamp(at, UTC) for at in (memory.at, memory.valid_until or 0))
        assert memory.layer == "l2_fact"
