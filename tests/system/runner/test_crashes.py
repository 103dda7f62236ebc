"""Whenever a runner dies, a write is stored whole or not at all."""

import http.client
import itertools
import json
import re
import signal
from contextlib import closing
from datetime import UTC, datetime

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support.runner import in_order

THEN, NOW = datetime(2026, 3, 1, tzinfo=UTC), datetime(2026, 3, 2, tzinfo=UTC)
WRITE = "My name is Samuel. The garden gate is red. The boat is blue. Remind me to oil the gate."
CLOCK_FIELDS = {"gmt_created", "gmt_modified", "created_at", "valid_from"}
ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|ep_[0-9a-f]{16}")


def ids_aside(bank):
    """Each id becomes the text of its memory, so links are still compared."""
    names = {row["node_id"]: f"{row['layer']} {row['content']}" for row in bank["rows"]}

    def plain(item):
        text = json.dumps({key: value for key, value in item.items() if key not in CLOCK_FIELDS})
        text = ID.sub(lambda found: names.get(found[0], "some id"), text)
        return json.loads(text, parse_float=lambda number: round(float(number), 4))

    return {part: in_order(map(plain, items)) for part, items in bank.items()}


@pytest.fixture
def seed(new_runner):
    runner = new_runner().start()
    runner.store("My name is Sam. The garden gate is green. The garden shed is small.", at=THEN)
    runner.stop()
    return runner


def dies_during(runner, action):
    try:
        action()
    except (http.client.HTTPException, ConnectionError):
        assert runner.exit_code() == -signal.SIGKILL
        return True
    return False


def test_a_kill_after_each_store_change_of_a_write_ends_as_an_undisturbed_run(new_runner, seed):
    undisturbed = new_runner(copy_of=seed).start()
    assert len(undisturbed.store(WRITE, at=NOW)["made"]) == 4
    wanted = ids_aside(undisturbed.bank())
    assert wanted != ids_aside(seed.bank())

    for change in itertools.count(1):
        runner = new_runner(copy_of=seed).start(kill_after=change)
        if not dies_during(runner, lambda: runner.add(WRITE, at=NOW, attempt_id="first")):  # noqa: B023
            break
        runner.start()
        assert runner.state("first") == {"state": "unknown"}
        runner.store(WRITE, at=NOW)
        runner.kill()  # so that the undo has to survive a replay of Kuzu's WAL as well
        for part, items in ids_aside(runner.bank()).items():
            assert items == wanted[part], f"killed after change {change}"
    assert change > (20 if wanted["nodes"] else 9)


@pytest.mark.long
def test_an_undo_that_is_killed_again_and_again_still_ends_with_the_bank_as_it_was(seed):
    before = seed.bank()
    seed.start().add(WRITE, at=NOW)
    seed.kill()
    for changes in itertools.count(1, 3):
        seed.spawn(kill_after=changes)
        if seed.open():
            break
        assert seed.exit_code() == -signal.SIGKILL
    assert changes > 1
    assert seed.bank() == before


@pytest.mark.long
def test_a_store_error_at_any_change_of_a_write_is_a_fault(seed, tmp_path):
    before, countdown = seed.bank(), tmp_path / "countdown"
    seed.start(countdown=str(countdown))
    for change in itertools.count(1):
        countdown.write_bytes(bytes(change))
        result = seed.add(WRITE, at=NOW)
        if countdown.read_bytes():
            break
        assert "No space left" in result["faults"][0]
        seed.undo(result)
    assert change > (20 if before["nodes"] else 9)
    countdown.write_bytes(b"")
    seed.undo(result)
    assert seed.bank() == before


def test_a_runner_whose_undo_fails_exits_and_the_next_one_finishes_it(seed, tmp_path):
    before, countdown = seed.bank(), tmp_path / "countdown"
    countdown.touch()
    result = seed.start(countdown=str(countdown)).add(WRITE, at=NOW)
    countdown.write_bytes(bytes(3))
    with pytest.raises(ConnectionError):
        seed.undo(result)
    assert seed.exit_code() == 1
    assert seed.start().bank() == before


def test_a_commit_outlives_a_kill_and_leaves_no_text_in_the_runners_records(seed):
    result = seed.start().store(WRITE, at=NOW)
    seed.kill()
    seed.start()
    attempt_id = result.pop("id")
    assert seed.state(attempt_id) == {"state": "committed", "result": result}
    assert "The boat is blue." in seed.facts()
    records = [path for path in seed.data_dir.glob("data/fleetmem*") if path.is_file()]
    assert records and not any(b"boat" in path.read_bytes() for path in records)
    assert not list(seed.data_dir.glob("data/fleetmem_undo/*"))


def test_a_deleted_fact_and_a_deleted_schema_come_back_with_all_their_edges(new_runner):
    runner = new_runner().start()
    runner.store(" ".join(topic_facts("garden", 5)))
    runner.store("The garden budget is huge.")
    assert runner.digest()["schemas"] == 1
    runner.stop()
    before = runner.bank()
    runner.start()
    [schema] = runner.search("garden routine")["profile"]
    head = next(memory for memory in runner.memories() if "huge" in memory["content"])

    for memory in (head, schema):
        result = runner.attempt("delete", memory_id=memory["memory_id"])
        assert (result["changed"], result["faults"]) == (True, [])
        runner.kill()
        assert len(runner.bank()["edges"]) < len(before["edges"])
        assert runner.start().bank() == before
    runner.stop()
    assert runner.start().bank() == before
    assert runner.search("garden routine")["profile"][0]["memory_id"] == schema["memory_id"]


@pytest.mark.long
def test_an_attempt_is_undone_in_the_graph_even_if_the_next_runner_has_none(seed):
    before = seed.bank()
    seed.start().add(WRITE, at=NOW)
    seed.kill()
    seed.config["mode"] = "pro"
    assert seed.start().bank() == before


def test_the_next_runner_answers_requests_that_wait_and_drops_those_that_were_given_up(seed):
    body = {"data": WRITE, "user_id": "sam", "agent_id": "hermes", "memory_at": NOW.isoformat()}
    seed.send("POST", "/fleetmem/attempts", {"attempt_id": "given-up", "kind": "add", "body": body}).close()
    with closing(seed.send("GET", "/health")) as waiting:
        seed.start()
        assert waiting.getresponse().status == 200
    seed.store("The van is white.", user="ada")
    assert seed.state("given-up") == {"state": "unknown"}
