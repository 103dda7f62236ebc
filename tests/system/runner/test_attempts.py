"""What the node can ask of an attempt, and what it is told."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

from tests.support import faults
from tests.support.runner import AGENT, USER

NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
HOUR = timedelta(hours=1)


def identity(text):
    return {"user_id": USER, "agent_id": AGENT, "fingerprint": hashlib.sha256(text.encode()).hexdigest()}


def test_an_attempt_is_open_until_it_is_committed_or_undone_and_never_both(lone_runner):
    runner = lone_runner

    def status(attempt_id, action):
        return runner.request("POST", f"/fleetmem/attempts/{attempt_id}/{action}").status

    kept = runner.add("The gate is green.", attempt_id="kept")
    assert kept["made"] == [
        {"memory_id": runner.memories()[0]["memory_id"], **identity("The gate is green.")}
    ]
    assert runner.state("kept") == {"state": "open"}
    assert [status("kept", action) for action in ("commit", "commit", "undo")] == [200, 200, 409]
    runner.add("The boat is blue.", attempt_id="dropped")
    assert [status("dropped", action) for action in ("undo", "undo", "commit")] == [200, 200, 409]
    assert runner.state("dropped") == runner.state("never") == {"state": "unknown"}

    assert status("overtaken", "undo") == 200
    body = {"data": "The van is white.", "user_id": USER, "agent_id": AGENT, "memory_at": NOON.isoformat()}
    for attempt_id, kind, wanted in [("overtaken", "add", 409), ("kept", "add", 409), ("new", "drop", 400)]:
        request = {"attempt_id": attempt_id, "kind": kind, "body": body}
        assert runner.request("POST", "/fleetmem/attempts", request).status == wanted
    for method, path in [
        ("POST", "add"),
        ("POST", "delete_all"),
        ("DELETE", "memories/x"),
        ("OPTIONS", "add"),
    ]:
        assert runner.request(method, f"/api/v1/{path}", body).status == 405
    assert runner.facts() == ["The gate is green."]


def test_one_users_slow_write_holds_up_no_other_and_its_undo_waits_for_it(lone_runner, gateway):
    hang = gateway.inject(faults.Hangs(), "extract", when="slow")
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(lone_runner.add, "The snail is slow.", attempt_id="slow")
        assert hang.arrived.wait(120)
        undo = pool.submit(lone_runner.undo, {"id": "slow"})
        quick = lone_runner.store("The hare is quick.", user="ada")
        assert (lone_runner.state("slow"), undo.done()) == ({"state": "open"}, False)
        hang.release()
        undo.result()
    assert slow.result()["changed"]
    assert {row["user_id"] for row in lone_runner.bank()["rows"]} == {"ada"}
    for call in gateway.calls_to("embed"):
        assert call.headers["X-Fleetmem-Attempt"] == (quick["id"] if "hare" in call.prompt else "slow")


def test_a_late_write_that_would_replace_newer_news_says_so(lone_runner, gateway):
    def overrules(text, at):
        result = lone_runner.add(text, at=at)
        lone_runner.undo(result)
        return result["overrules_newer"]

    half_past = NOON + timedelta(seconds=0.5)
    lone_runner.store("My name is Sam. The garden gate is green. Remind me to rest.", at=half_past)
    assert {row["memory_at"] for row in lone_runner.bank()["rows"]} == {NOON.timestamp()}
    for text in ("The garden gate is red.", "My name is Samuel."):
        assert overrules(text, NOON - timedelta(seconds=1))
        assert overrules(text, (NOON - HOUR).astimezone(timezone(9 * HOUR)))
        assert not overrules(text, NOON)
        assert not overrules(text, (NOON + HOUR).astimezone(timezone(-9 * HOUR)))
    assert not overrules("My name is Sam. The garden gate is green. The garden pond is deep.", NOON - HOUR)
    gateway.inject(faults.Says('{"basic_info": {"location": "Leeds"}}'), "extract", times=1)
    assert not overrules("I live in Leeds.", NOON - HOUR)

    gate = next(memory["memory_id"] for memory in lone_runner.memories() if "gate" in memory["content"])
    rewrite = [{"op": "UPDATE", "memory_id": gate, "content": "The garden gate is dark green."}]
    gateway.inject(faults.Says(json.dumps(rewrite)), "reconcile", times=1)
    assert not lone_runner.store("The garden gate is dark green.", at=NOON + 2 * HOUR)["overrules_newer"]
    assert overrules("The garden gate is red.", NOON + HOUR)


def test_updates_and_deletes_find_their_memory_by_id_or_else_by_its_text(lone_runner):
    runner = lone_runner
    scope = {"user_id": USER, "agent_id": AGENT, "memory_at": NOON.isoformat()}
    imported = runner.attempt(
        "add_extracted", {"contents": ["The gate is green.", "The boat is blue."], **scope}
    )
    runner.commit(imported)
    runner.store("The boat is blue.", user="ada")
    assert (imported["faults"], len(imported["made"])) == ([], 2)
    gate = imported["made"][0]["memory_id"]

    update = runner.commit(runner.attempt("update", {"content": "The gate is red."}, memory_id=gate))
    assert (update["target"], update["changed"]) == (identity("The gate is green."), True)
    assert update["made"] == [{"memory_id": gate, **identity("The gate is red.")}]

    replayed = {"memory_id": "gone", "target": identity("The boat is blue."), "query": {"kind": "chat"}}
    delete = runner.commit(runner.attempt("delete", **replayed))
    assert (delete["status"], delete["changed"], delete["target"]) == (200, True, replayed["target"])
    again = runner.commit(runner.attempt("delete", **replayed))
    assert (again["status"], again["changed"], again["target"]) == (404, False, None)
    assert (runner.facts(), runner.facts(user="ada")) == (["The gate is red."], ["The boat is blue."])

    wipes = [runner.commit(runner.attempt("delete_all", {"user_id": USER})) for _ in range(2)]
    assert [(wipe["changed"], wipe["faults"]) for wipe in wipes] == [(True, []), (False, [])]
    runner.kill()
    left = runner.bank()
    assert {item["user_id"] for item in left["rows"] + left["nodes"] if "user_id" in item} == {"ada"}
    assert len(left["edges"]) == (0 if runner.nursery.version.startswith("1.") else 2)


def test_a_conversation_with_tool_calls_is_remembered_where_the_agent_searches(lone_runner, gateway):
    call = {"id": "1", "type": "function", "function": {"name": "shell", "arguments": "{}"}}
    lone_runner.store(
        [
            {"role": "user", "content": "The build server is Bramble."},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "1", "content": "pages of compiler output"},
            {"role": "assistant", "content": "It builds."},
        ]
    )
    assert "Bramble" in lone_runner.search("build server")["normal"][0]["content"]
    assert not gateway.calls_to("other")
    assert not any("compiler output" in call.prompt for call in gateway.calls)
