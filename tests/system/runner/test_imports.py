"""A batch of imported facts costs no more than it must."""

import json

from tests.support.runner import AGENT, USER

DAY = 86400


def imported(runner, *dated):
    plain = {"form": "fact", "layer": "l2_fact", "owner": None, "valid_until": None}
    plain |= {"tags": [], "fields": {}, "history": []}
    memories = [plain | {"key": text, "content": text, "at": 1.7e9 + day * DAY} for text, day in dated]
    result = runner.attempt("import", {"user_id": USER, "agent_id": AGENT, "memories": memories})
    assert not result["faults"] and not result["overrules_newer"]
    runner.commit(result)
    return result


def test_a_batch_is_not_undone_for_its_mixed_dates_and_its_facts_were_not_said_together(lone_runner):
    imported(lone_runner, ("The van colour is red.", 5))
    correction = ("The van colour is blue.", 9)

    first = imported(lone_runner, ("The cat is Tom.", 1), ("The desk is oak.", 2), correction)
    assert (first["placed"], first["put_off"]) == ([0, 1], [2])
    assert imported(lone_runner, correction)["placed"] == [0]
    lone_runner.stop()
    assert "co_occurs" not in json.dumps(lone_runner.bank(), default=str)

    lone_runner.start()
    lone_runner.store("The gate is green. The roof is slate.")
    lone_runner.stop()
    is_linked = "co_occurs" in json.dumps(lone_runner.bank(), default=str)
    assert is_linked == (lone_runner.nursery.version == "2.0.6")
