"""A host that an earlier release left, in the middle of a write, is taken up by today's code and a real runner."""

import pytest

from tests.released import replicated
from tests.released.files import RELEASES, unpack
from tests.support.tools import hy_python

OLDEST_IN_CI = [RELEASES[0], *(pytest.param(later, marks=pytest.mark.long) for later in RELEASES[1:])]
IN_THE_SNAPSHOT = ["The boiler supplier is Contoso.", "The cellar key is under the mat."]
STORED_SINCE = ["The garage door is grey.", "The orchard ladder is tall."]
UNDELIVERED = ["The bakery oven is hot.", "The library card is lost."]


@pytest.mark.parametrize("release", OLDEST_IN_CI, ids=lambda release: release.name)
def test_a_released_snapshot_is_restored_and_its_journal_is_replayed_onto_it(make_fleet, release, tmp_path):
    fleet, recorded = make_fleet(), unpack(release, tmp_path / "release")
    fleet.root().mkdir()
    for file in (recorded / "host").glob("journal.db*"):
        file.rename(fleet.root() / file.name)
    if release in RELEASES[2:]:  # since 0.3.0 a journal shows that its bank held memories
        assert "held memories, and is gone" in fleet.run("apply", expect=1).err
        fleet.run("apply", "--start-empty", "ops,main")
    else:
        fleet.run("apply")
    fleet.drain()

    restored = fleet.run("restore", "atlas", "--from", recorded / "snapshots", "--yes", "--json").json

    ops = fleet.agent("ops")
    assert (restored["replayed"], restored["left_out"]) == (4, 0)
    for fact in IN_THE_SNAPSHOT + STORED_SINCE + UNDELIVERED:
        assert fact in ops.recall(fact)
    assert len(ops.facts()) == len(set(ops.facts()))
    assert "boiler routine" in ops.recall("The boiler routine is to keep close track of the boiler.")
    assert "The piano stool is elm." in fleet.agent("main").recall("What is the piano stool?")
    assert ops.say("Again.", {"Idempotency-Key": "once"}) and fleet.report().journal.queued == 0
    (parked,) = fleet.run("writes", "list", "--json").json["writes"]
    assert parked["state"] == "parked"
    again = fleet.run("migrate", recorded / "imported.jsonl", "--from", "jsonl", "--agent", "ops", "--json")
    assert again.json["dropped"] == {"already_stored": 2}


@pytest.mark.long
@pytest.mark.parametrize("release", RELEASES[2:], ids=lambda release: release.name)
def test_a_released_replica_brings_its_host_back_with_no_model(make_fleet, release, tmp_path):
    fleet, recorded = make_fleet(hosts={"atlas": ["ops", "spare"]}), unpack(release, tmp_path / "release")
    replicated.describe(fleet, recorded / "replicated/nas", str(hy_python("2.0.6", with_stores=True)))

    fleet.run("recover", "atlas", "--yes")

    assert fleet.agent("ops").facts() == sorted(replicated.BEFORE_THE_SNAPSHOT + replicated.AFTER_IT)
    assert fleet.agent("spare").facts() == [replicated.MOVED]
    assert "garden routine" in fleet.agent("ops").recall("The garden routine is to keep close track of it.")
    assert not [call for call in fleet.gateway.calls_to("extract") if "piano" in call.prompt]
