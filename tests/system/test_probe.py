"""`probe` against real Hy-Memory, with a real embedding model."""

import sqlite3
from contextlib import closing

import pytest

from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.demo.sentences import keywords
from fleetmem.host.layout import BankFiles
from fleetmem.probe.suite import draft_suite
from tests.support.faults import HttpStatus
from tests.support.fleet import KEY, LocalFleet
from tests.support.waiting import free_port

ANSWERS = {
    "pet puppy name": "My dog is called Biscuit.",
    "Which sibling works in medicine?": "My sister is a surgeon.",
    "What food do I like best?": "My favourite dish is mushroom risotto.",
    "Which vehicle do I drive?": "My car is a red Toyota.",
}
SUITE = """\
agents:
  ops:
    - {ask: pet puppy name, expect: Biscuit, never: Waffle, top: 1}
    - {ask: "Which sibling works in medicine?", expect: surgeon, top: 1}
    - {ask: "What food do I like best?", expect: mushroom risotto, top: 1}
    - {ask: "Which vehicle do I drive?", chain: [Volvo, Toyota], never: Volvo}
  main:
    - {ask: pet puppy name, expect: Waffle, never: Biscuit}
"""


@pytest.fixture(scope="module", params=["2.0.6", "1.2.21"])
def fleet(request, ollama, tmp_path_factory):
    with (
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        LocalFleet(tmp_path_factory.mktemp("probe"), gateway, version=request.param, mode="pro") as fleet,
    ):
        fleet.inventory["sidecar"]["embedder"] = ollama.embedder
        fleet.run("apply")
        for fact in ("My car is a red Volvo.", *ANSWERS.values()):
            fleet.agent("ops").store(fact)
        fleet.agent("main").store("My dog is called Waffle.")
        yield fleet


def probe(fleet, suite, *options, expect):
    (fleet.folder / "suite.yaml").write_text(suite)
    return fleet.run("probe", "suite.yaml", *options, expect=expect)


def stored_rows(fleet):
    with closing(sqlite3.connect(f"file:{BankFiles(fleet.data_dir()).chroma}?mode=ro", uri=True)) as db:
        return db.execute("SELECT * FROM embedding_metadata ORDER BY id, key").fetchall()


def test_questions_that_share_no_keyword_with_their_answers_pass_and_leave_the_bank_as_it_was(fleet):
    assert not any(set(keywords(question)) & set(keywords(fact)) for question, fact in ANSWERS.items())
    before = stored_rows(fleet)

    probes = probe(fleet, SUITE, "--json", expect=0).json["probes"]

    assert [(one["status"], one["rank"]) for one in probes] == [("pass", 1)] * 5
    assert [one["recalled"][0] for one in probes[:4]] == list(ANSWERS.values())
    assert all(one["latency_ms"] > 0 for one in probes)
    assert stored_rows(fleet) == before


def test_the_controller_probes_daily_and_alerts_without_quoting_a_memory(fleet):
    suite = fleet.folder / "daily.yaml"
    fleet.policies["alerts"] = {"recall": {"probes": "daily.yaml"}}

    def firing():
        alerts = fleet.run("run", "--once", "--json").json["alerts"]
        return [alert for alert in alerts if alert["name"] == "recall_failing"]

    suite.write_text(SUITE.replace("expect: surgeon", "expect: dentist"))
    (alert,) = firing()
    assert alert["agent"] == "ops" and "fleetmem probe" in alert["fix"] and "surgeon" not in str(alert)
    searches = fleet.report().searches.total
    assert firing() and fleet.report().searches.total == searches
    suite.write_text(SUITE)
    assert firing() == []


def test_a_superseded_value_a_reversed_chain_and_a_banned_fact_each_fail_with_their_line(fleet):
    suite = """\
agents:
  ops:
    - {ask: "Which vehicle do I drive?", expect: Volvo}
    - {ask: "Which vehicle do I drive?", chain: [Toyota, Volvo]}
    - {ask: pet puppy name, never: Biscuit}
    - {ask: pet puppy name, expect: Waffle}
"""
    said = probe(fleet, suite, expect=1).out

    assert 'suite.yaml:3: ops: "Volvo" was recalled only as a superseded value' in said
    assert 'suite.yaml:5: ops: "Biscuit" was recalled as current, at rank 1' in said
    assert 'suite.yaml:6: ops: "Waffle" was not recalled' in said
    assert "0 passed, 4 failed, 0 unknown." in said


def test_a_drafted_suite_passes_on_the_bank_that_holds_its_facts(fleet):
    assert "4 passed" in probe(fleet, draft_suite("ops", list(ANSWERS.values())), expect=0).out


def test_a_write_that_is_still_queued_does_not_count_as_recalled(fleet):
    fleet.gateway.inject(HttpStatus(503))
    fleet.agent("main").say("The boiler code is 4711.")

    said = probe(fleet, "agents: {main: [{ask: boiler code, expect: 4711}]}", expect=1).out

    fleet.gateway.heal()
    fleet.drain()
    assert '"4711" is only in a write that is still queued' in said


def test_a_sidecar_started_by_hand_is_probed_over_ssh_and_an_outage_is_never_a_pass(
    make_fleet, stock, gateway, ssh_host, ssh_client
):
    sidecar, fleet = stock("2.0.6", {"MEMORY_MODE": "pro", "MEMORY_EMBEDDER_MAX_RETRIES": "0"}), make_fleet()
    ssh_host("legacy")
    fleet.env["FLEETMEM_SSH_CONFIG"] = str(ssh_client.config)
    fleet.inventory["hosts"]["atlas"] = {"ssh": "legacy", "managed": False, "port": sidecar.port}
    sidecar.add("The garden gate is green.", user_id="sam-ops", agent_id="ops")

    assert "1 passed" in probe(fleet, "agents: {ops: [{ask: garden gate, expect: green}]}", expect=0).out
    only_a_ban = "agents: {ops: [{ask: the gate of the garden, never: blue}]}"
    gateway.inject(HttpStatus(401), "embed")
    assert "when the embedder is down" in probe(fleet, only_a_ban, expect=3).out
    sidecar.kill()
    assert f"nothing listens on port {sidecar.port}" in probe(fleet, only_a_ban, expect=3).out
