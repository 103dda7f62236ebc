"""Any one witness is enough to tell a host that lost its root from a new one."""

from types import SimpleNamespace

import pytest

from fleetmem.controller.state.lost_roots import evidence_of_memories, lost_root
from fleetmem.controller.state.placements import Placement
from fleetmem.protocol.report import BankFacts
from fleetmem.protocol.windows import Snapshot
from tests.support.reports import collection, host_spec

HOST = SimpleNamespace(name="atlas", ssh=None, root="/root", spec=host_spec())


def evidence(placed=None, filled=False, watched=False):
    placements = [Placement(**{"ssh": None, "root": "/root"} | placed)] if placed else []
    return evidence_of_memories(
        HOST, placements, Snapshot.model_construct(id="s", filled=filled), watched=watched
    )


@pytest.mark.parametrize(
    "witness",
    [{"placed": {"spec": host_spec(name="renamed")}}, {"filled": True}, {"filled": None}, {"watched": True}],
)
def test_the_state_or_the_copies_alone_show_that_a_host_had_memories(witness):
    assert evidence(**witness)


@pytest.mark.parametrize(
    "placed", [None, {"spec": host_spec(agents=[])}, {"spec": host_spec(), "root": "/other"}]
)
def test_a_new_host_and_one_whose_agents_have_left_have_lost_nothing(placed):
    assert evidence(placed) is None


def test_the_way_back_is_a_recovery_unless_the_bank_lay_outside_the_root():
    lost = lost_root(HOST, "why", BankFacts(), has_copies=True)
    assert "`fleetmem recover atlas`" in lost.fix and "--start-empty ops" in lost.fix
    assert "recover atlas --from FOLDER" in lost_root(HOST, "why", BankFacts(), has_copies=False).fix

    assert not lost_root(HOST, "why", BankFacts(collections=[collection()]), has_copies=False).bank_is_lost
