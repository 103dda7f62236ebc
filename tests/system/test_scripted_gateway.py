"""The scripted model speaks well enough for real Hy-Memory to store, replace, recall and digest."""

import pytest

from fleetmem.demo.gateway import topic_facts
from tests.support.faults import Thinks
from tests.support.tools import HY_VERSIONS


@pytest.mark.long
@pytest.mark.parametrize("version", HY_VERSIONS)
def test_a_stock_sidecar_lives_a_whole_life_on_the_scripted_model(stock, gateway, version):
    sidecar = stock(version)
    garden, boat = topic_facts("garden", 4), topic_facts("boat", 5)
    sidecar.add(" ".join(garden))
    sidecar.add(" ".join(boat))
    sidecar.add(
        [
            {
                "role": "user",
                "content": "Hello! My name is Sam. The NAS address is 10.0.0.7. Remind me to rest.",
            },
            {"role": "assistant", "content": "The weather is fine."},
        ]
    )
    assert sidecar.add("The NAS address is 10.0.0.7.")["ops_summary"]["total"] == 0
    assert sidecar.add("The NAS address is 10.0.0.9.")["ops_summary"]["supersede"] == 1

    gateway.inject(Thinks(3000), stage="reconcile", times=1)
    assert sidecar.add("The NAS address is lost.")["success"]
    assert sidecar.facts() == sorted([*garden, *boat, "The NAS address is 10.0.0.9."])
    layers = {memory["layer"] for memory in sidecar.list()["vdb"]["memories"]}
    assert {"l0_basic_info", "l7_intention"} <= layers

    for question, answer in [
        ("What is the NAS address?", "10.0.0.9"),
        ("Which colour is the boat?", boat[1]),
    ]:
        assert answer in sidecar.search(question)["memories"]["normal"][0]["content"]

    sidecar.stop()
    sidecar.digest()
    assert len(gateway.calls_to("sweep")) == 2
    found = sidecar.start().search("What is the garden routine?")["memories"]
    assert "garden routine" in found["profile" if version == "1.2.21" else "schema"][0]["content"]
    assert not gateway.calls_to("other")
