"""A spend limit, held by the host alone."""

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.protocol.requests import GetUsage
from tests.support.tools import HY_VERSIONS

FACT = "The boiler supplier is Northwind."


def priced(fleet):
    fleet.inventory["sidecar"]["llm"]["price"] = {"input": 1.0, "output": 2.0}
    fleet.inventory["sidecar"]["embedder"]["price"] = {"input": 0.5}
    return fleet


def test_beyond_its_limit_an_agents_writes_and_digest_wait_and_nothing_else_does(make_fleet):
    fleet = priced(make_fleet())
    fleet.inventory["agents"]["ops"] |= {"spend_limit": 0.001, "wait_for_store": True}
    fleet.run("apply")
    ops, main = fleet.agent("ops"), fleet.agent("main")
    ops.store(" ".join(topic_facts("garden", 5)))
    fleet.kill_node()
    fleet.run("apply")

    waiting = ops.say(FACT)
    assert waiting["queued"] and "spend limit" in fleet.write(waiting).reason
    main.store(FACT)
    assert "garden" in ops.recall(topic_facts("garden", 1)[0])
    assert [limit.agent for limit in fleet.report().meter.limits_reached] == ["ops"]
    fleet.run("digest")
    digests = {digest.agent: digest for digest in fleet.report().last_digest.agents}
    assert digests["ops"].outcome == "skipped" and not fleet.gateway.calls_to("digest")

    fleet.inventory["agents"]["ops"]["spend_limit"] = 5
    fleet.run("apply")
    assert fleet.ended(waiting).state == "stored"


@pytest.mark.long
@pytest.mark.parametrize("version", HY_VERSIONS)
def test_a_digest_stops_at_the_limit_and_goes_on_later_without_paying_again(make_fleet, version):
    fleet = priced(make_fleet(version=version))
    fleet.inventory["hosts"]["atlas"]["spend_limit"] = 100
    fleet.run("apply")
    for topic in ("garden", "kitchen", "harbour"):
        fleet.agent("ops").store(" ".join(topic_facts(topic, 5)))
    spent = sum(row.cost for row in fleet.link().call(GetUsage()).rows)
    fleet.inventory["hosts"]["atlas"]["spend_limit"] = spent + 0.0001
    fleet.run("apply")
    fleet.run("digest")
    last = fleet.report().last_digest
    assert last.ok and "spend limit" in last.reason and len(fleet.gateway.calls_to("digest")) == 1

    fleet.inventory["hosts"]["atlas"]["spend_limit"] = 100
    fleet.run("apply")
    fleet.run("digest")
    assert sum(count.schemas for count in fleet.report().runner.graph.schemas) >= 3
    assert len(fleet.gateway.calls_to("digest")) == (1 if version == "1.2.21" else 3)
