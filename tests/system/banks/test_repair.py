"""A bank is broken in each way, `verify` fails, and the fix that it prints mends it."""

import contextlib
import json
import shlex

import pytest

from fleetmem.demo.gateway import ScriptedGateway, topic_facts
from fleetmem.protocol.requests import ListWrites
from tests.support.faults import Hangs
from tests.support.fleet import LocalFleet, running_fleet
from tests.support.stock import StockSidecar
from tests.support.tools import NEWEST_IN_CI
from tests.support.waiting import free_port, wait_until

GARDEN = topic_facts("garden", 5)


@contextlib.contextmanager
def taken_over(folder, version, *, broken):
    """A stock sidecar's bank. A broken one has had a start with other settings, and a write with no agent id."""
    with (
        ScriptedGateway(port=free_port()) as gateway,
        LocalFleet(folder, gateway, version, {"atlas": ["ops", "main"]}) as fleet,
    ):
        stock = StockSidecar(version, folder / "stock", gateway.url, {"MEMORY_EMBEDDING_DIMS": 128})
        if broken:
            with stock:
                stock.add("The boiler is serviced in May.", "sam-ops", "ops")
        stock.env["MEMORY_EMBEDDING_DIMS"] = 256
        with stock:
            stock.add("The shed is grey. " + " ".join(GARDEN), "sam-ops", "ops")
            stock.add("The shed is green.", "sam-ops", "ops")
            stock.add(
                "My name is Sam. The piano is black. " + " ".join(topic_facts("harbour", 5)), "sam", "main"
            )
            if broken:
                stock.add("The attic is dusty.", "sam-ops", None)
        fleet.inventory["hosts"]["atlas"]["data_dir"] = str(stock.data_dir)
        fleet.inventory["agents"]["main"]["user_id"] = "sam"
        fleet.run("apply", expect=1 if broken else 0)
        yield fleet


@pytest.fixture(scope="module", params=NEWEST_IN_CI)
def fleet(request, tmp_path_factory):
    with taken_over(tmp_path_factory.mktemp("repair"), request.param, broken=False) as fleet:
        fleet.agent("ops").store("The doorbell is loud.")
        fleet.run("digest")
        yield fleet


def follow_fix(fleet, check, *more):
    verdict = fleet.checks()[check]
    assert verdict["status"] == "fail", verdict
    command = next(fix for fix in verdict["fix"].split(", or ") if fix.startswith("fleetmem repair"))
    result = fleet.run(*shlex.split(command)[1:], "--yes", "--json", *more).json
    assert fleet.checks()[check]["status"] == "pass"
    return result


def schemas(agent, topic):
    return [
        hit["content"]
        for hit in agent.search(f"{topic} routine")["memories"]["profile"]
        if topic in hit["content"]
    ]


def chain(agent, query):
    hit = next(hit for hit in agent.search(query)["memories"]["normal"] if query in hit["content"])
    return [link["content"] for link in hit.get("evolution_chain", [])]


def llm_calls(fleet):
    return [call for call in fleet.gateway.calls if call.stage != "embed"]


@pytest.mark.parametrize("version", NEWEST_IN_CI)
def test_a_bank_with_three_faults_is_mended_one_printed_fix_after_another(tmp_path, version):
    with taken_over(tmp_path, version, broken=True) as fleet:
        a_graph_of_the_wrong_width_is_rebuilt_though_no_runner_can_start(fleet)
        a_stray_collection_is_merged_with_no_llm_call(fleet)
        memories_in_default_agent_move_to_their_agent(fleet)


def a_graph_of_the_wrong_width_is_rebuilt_though_no_runner_can_start(fleet):
    ops = fleet.agent("ops")
    waiting = ops.say("The doorbell is loud.")
    assert "add --yes" in fleet.run("repair", "graph", "atlas", expect=2).err
    assert follow_fix(fleet, "dims")["mended"]["graph_rebuilt"]
    assert fleet.ended(waiting).state == "stored"
    assert schemas(ops, "garden") and GARDEN[0] in ops.recall("garden budget")


def a_stray_collection_is_merged_with_no_llm_call(fleet):
    ops = fleet.agent("ops")
    assert "May" not in ops.recall("boiler serviced")
    fleet.wait_for(lambda report: report.proofs.extraction, "the trial that `apply` had no runner for")
    fleet.gateway.forget_calls()
    follow_fix(fleet, "collection")
    assert "May" in ops.recall("boiler serviced") and schemas(ops, "garden") and not llm_calls(fleet)


def memories_in_default_agent_move_to_their_agent(fleet):
    assert fleet.run("repair", "namespace", "atlas", "--move", "sam-ops/default_agent=ops", "--dry-run").out
    assert "dusty" not in fleet.agent("ops").recall("attic")
    follow_fix(fleet, "namespace")
    assert "dusty" in fleet.agent("ops").recall("attic")
    fleet.checks(expect=0)


@pytest.mark.long
def test_an_agent_takes_its_schemas_and_its_journal_to_a_new_user_id(fleet):
    fleet.agent("main").store("The piano is white.")
    del fleet.inventory["agents"]["main"]["user_id"]
    repaired = follow_fix(fleet, "namespace")
    main = fleet.agent("main")
    assert chain(main, "piano") == ["The piano is white.", "The piano is black."] and schemas(main, "harbour")
    assert "name is Sam" in fleet.run("export", "main").out
    writes = fleet.link().call(ListWrites()).writes
    assert {write.user_id for write in writes} == {"sam-ops", "sam-main"}
    assert fleet.run("restore", "atlas", "--dry-run", "--json").json["snapshot"] == repaired["snapshot"]
    main.store("The harbour budget is large.")
    assert chain(main, "harbour budget") == ["The harbour budget is large.", "The harbour budget is modest."]


@pytest.mark.long
def test_a_move_to_another_embedder_that_is_killed_loses_nothing_and_can_be_run_again(fleet):
    ops, gateway = fleet.agent("ops"), fleet.gateway
    facts, old = ops.facts(), fleet.inventory["sidecar"]["embedder"]
    new = fleet.inventory["sidecar"]["embedder"] = {"model": "wider-embedder", "dims": 384}
    assert "fleetmem repair embeddings atlas" in fleet.run("apply", expect=1).text
    gateway.forget_calls()
    gateway.inject(Hangs(), "embed", when="garden routine")
    try:
        repair = fleet.start("repair", "embeddings", "atlas", "--yes")
        wait_until(
            lambda: any("garden routine" in call.prompt for call in gateway.calls), "the graph's turn", 300
        )
        assert "green" in ops.recall("shed")
        waiting = ops.say("The kettle is copper.")
        fleet.kill_node()
        fleet.finish(repair, expect=None)
    finally:
        gateway.heal()
    fleet.inventory["sidecar"]["embedder"] = old
    fleet.run("apply")
    assert fleet.ended(waiting).state == "stored"
    assert ops.facts() == sorted([*facts, "The kettle is copper."])

    fleet.inventory["sidecar"]["embedder"] = new
    gateway.forget_calls()
    follow_fix(fleet, "embedder")
    assert not llm_calls(fleet) and fleet.report().spec.sidecar.embedder.dims == 384
    assert chain(ops, "shed") == ["The shed is green.", "The shed is grey."] and schemas(ops, "garden")
    fleet.checks(expect=0)
    assert sorted(path.name for path in fleet.data_dir().glob("data*")) == ["data"]


@pytest.mark.long
def test_a_garbled_wal_is_mended_and_the_schemas_return(fleet):
    fleet.kill_node()
    (fleet.data_dir() / "data/kuzu_db.wal").write_bytes(bytes(range(7, 250)) * 9)
    fleet.run("apply", expect=1)
    assert follow_fix(fleet, "graph")["mended"]["marks_cleared"] >= len(GARDEN)
    assert schemas(fleet.agent("ops"), "garden")
    fleet.checks(expect=0)


def test_agents_split_off_a_shared_user_id_get_their_own_facts_back(make_fleet):
    fleet = make_fleet()
    fleet.inventory["hosts"]["atlas"]["shared_user"] = True
    for agent in fleet.inventory["agents"].values():
        agent["user_id"] = "sam"
    fleet.run("apply")
    fleet.agent("ops").store("My name is Sam. The editor is vim.")
    fleet.agent("main").store("The editor is emacs.")
    assert fleet.agent("ops").facts() == []
    for agent in fleet.inventory["agents"].values():
        del agent["user_id"]
    follow_fix(fleet, "namespace")
    assert fleet.checks()["isolation"]["status"] == "pass"
    for name, own, other in (("ops", "vim", "emacs"), ("main", "emacs", "vim")):
        found = json.dumps(fleet.agent(name).search("editor"))
        assert own in found and other not in found and "name is Sam" in fleet.run("export", name).out


def test_a_real_embedder_answers_questions_that_share_no_word_with_the_facts(ollama, tmp_path):
    asked = {
        "Which vehicle do I own?": ("The car is a red Toyota sedan.", "Toyota"),
        "Which breed of canine do we keep as our pet?": ("The dog is a friendly labrador puppy.", "labrador"),
        "Which foods cause me anaphylaxis?": ("The allergy is to peanuts and shellfish.", "peanuts"),
    }
    suite = tmp_path / "probes.yaml"
    probes = [{"ask": question, "expect": word} for question, (_, word) in asked.items()]
    suite.write_text(json.dumps({"version": 1, "agents": {"ops": probes}}))
    with running_fleet(tmp_path / "fleet", hosts={"atlas": ["ops"]}) as fleet:
        fleet.agent("ops").store(" ".join(fact for fact, _ in asked.values()))
        fleet.run("probe", suite, expect=1)
        fleet.inventory["sidecar"]["embedder"] = ollama.embedder
        follow_fix(fleet, "dims")
        fleet.run("probe", suite)
