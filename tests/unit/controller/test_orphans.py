import pytest

from fleetmem.controller.rollout.orphans import HostEdit, refusals
from fleetmem.controller.state.placements import Placement
from fleetmem.protocol.report import BankFacts
from tests.support.reports import agent, collection, host_spec

FILLED = BankFacts(collections=[collection()], embedder_model="embed", has_graph=True)


def refused(edit, **situation):
    spec = host_spec(**edit)
    usual = {
        "wanted": Placement(ssh=None, root="/root", spec=spec),
        "applied": host_spec(),
        "bank": FILLED,
        "writes_waiting": False,
        "remembered": {},
        "hosts_of_agents": {agent.name: spec.name for agent in spec.agents},
        "start_empty": (),
    }
    return " ".join(refusals(HostEdit(**usual | situation)))


@pytest.mark.parametrize(
    ("edit", "pin", "override"),
    [
        ({"agents": [agent("ops", agent_id="hermes")]}, "`agent_id: ops`", "ops"),
        ({"agents": [agent("ops", user_id="sam")]}, "`user_id: sam-ops`", "ops"),
        ({"agents": [agent("operations")]}, "`user_id: sam-ops`", "operations"),
        ({"sidecar__collection": "other"}, "`collection: agent_memories`", "ops"),
        ({"data_dir": "/other"}, "`data_dir: /bank`", "ops"),
    ],
)
def test_an_edit_that_hides_memories_is_refused_with_the_keys_to_pin(edit, pin, override):
    assert pin in refused(edit) and f"--start-empty {override}" in refused(edit)
    assert refused(edit, start_empty=[override]) == ""
    assert refused(edit, bank=BankFacts()) == ""
    assert pin in refused(edit, bank=BankFacts(), writes_waiting=True)
    assert pin in refused(edit, bank=BankFacts(error="locked"))


@pytest.mark.parametrize(
    "edit",
    [
        {"agents": []},
        {"agents": [agent("ops"), agent("main")]},
        {"agents": [agent("operations", user_id="sam-ops", agent_id="ops")]},
        {"sidecar__llm__model": "other", "sidecar__mode": "pro", "port": 1},
    ],
)
def test_other_edits_go_through(edit):
    assert refused(edit) == ""


@pytest.mark.parametrize("edit", [{"sidecar__embedder__model": "other"}, {"sidecar__embedder__dims": 384}])
def test_no_flag_mixes_two_embedders_in_one_bank(edit):
    assert "fleetmem repair embeddings atlas" in refused(edit, start_empty=["ops"])
    assert refused(edit | {"data_dir": "/fresh"}, start_empty=["ops"]) == ""


def test_moving_an_agent_is_refused_at_both_ends():
    assert "`host: atlas`" in refused({"agents": []}, hosts_of_agents={"ops": "pi"})
    remembered = {"atlas": Placement(ssh="atlas", root="/root", spec=host_spec())}
    assert "`host: atlas`" in refused({"name": "pi"}, applied=None, bank=BankFacts(), remembered=remembered)


def test_a_first_apply_must_read_the_collection_that_the_bank_has():
    bank = BankFacts(collections=[collection("notes_1536", 1536)])
    assert "`collection: notes` and `embedder.dims: 1536`" in refused({}, applied=None, bank=bank)
    assert refused({}, applied=None) == ""


def test_another_store_is_refused_until_the_bank_has_moved_there():
    edit, server = {"sidecar__store": {"kind": "qdrant"}}, BankFacts(store="chroma at http://nas:8000")
    assert "Pin `store: {kind: chroma}`, or move the bank: fleetmem repair store" in refused(
        edit, start_empty=["ops"]
    )
    assert "`store: {kind: chroma, url: http://nas:8000}` and apply" in refused(
        edit, bank=server, applied=None
    )
    assert (
        refused(edit, bank=BankFacts(store="qdrant")) == refused(edit, bank=BankFacts(), applied=None) == ""
    )
