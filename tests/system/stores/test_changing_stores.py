"""A bank moves between stores, and is taken over in the store where a stock sidecar left it."""

import json

import pytest

from fleetmem.demo.gateway import topic_facts
from fleetmem.inventory.load import load_inventory
from tests.support.owner import believed, recalled
from tests.support.shapes import keeps_shape
from tests.support.stock import StockSidecar
from tests.support.store_reader import differences
from tests.support.stores import rows_in_store, server_for, use_store
from tests.support.tools import hy_python
from tests.system.test_audit import fleetmem

long = pytest.mark.long


@pytest.mark.parametrize(
    "route",
    [["qdrant"], pytest.param(["faiss", "chroma-server", "qdrant", "chroma"], marks=long)],
    ids="-".join,
)
def test_a_bank_moves_with_its_ids_and_vectors_and_no_model_call_and_only_by_the_repair(
    make_fleet, tmp_path, route
):
    fleet = make_fleet()
    use_store(fleet, "chroma")
    fleet.run("apply")
    ops = fleet.agent("ops")
    ops.store("The accountant is Greta.")
    ops.store("The accountant is Olaf.")
    first_snapshot, before = (
        fleet.run("backup", "--json").json["windows"][0]["snapshot"],
        rows_in_store(fleet),
    )
    with server_for("chroma-server" if len(route) > 1 else None, tmp_path / "server") as server:
        for store in route:
            use_store(fleet, store, server)
            assert "fleetmem repair store atlas" in fleet.run("apply", expect=1).text
            if store == "chroma-server":
                server.kill()
                assert server.url in fleet.run("repair", "store", "atlas", "--yes", expect=1).text
                assert "Olaf" in believed(ops, "Who is the accountant?")
                server.start()
            calls = len(fleet.gateway.calls)
            done = keeps_shape("repair store", fleet.run("repair", "store", "atlas", "--yes", "--json").json)
            assert done["mended"]["moved"] == len(before)
            # The check of the embedder follows by itself, and samples facts. Nothing else may be asked.
            asked = [call for call in fleet.gateway.calls[calls:] if "accountant" in call.prompt]
            assert len(asked) <= 1 and all(c.stage == "embed" and "[user]" not in c.prompt for c in asked)
            assert differences(before, rows_in_store(fleet)) == []
            assert "Olaf" in believed(ops, "Who is the accountant?")
            if store == "chroma-server":
                fleet.run("restore", "atlas", "--snapshot", first_snapshot, "--yes")
                assert "Olaf" in believed(ops, "Who is the accountant?")
        fleet.run("apply")


@long
@pytest.mark.parametrize(
    ("store", "version"),
    [
        ("qdrant", "2.0.6"),
        ("qdrant", "1.2.21"),
        ("faiss", "2.0.6"),
        ("faiss", "1.2.21"),
        ("chroma-server", "2.0.6"),
    ],
)
def test_a_stock_sidecar_is_audited_and_adopted_with_all_that_it_holds(
    make_fleet, gateway, tmp_path, store, version
):
    with server_for(store, tmp_path / "server") as server:
        env = {"MEMORY_VECTOR_HOST": "127.0.0.1", "MEMORY_VECTOR_PORT": server.port} if server else {}
        stock = StockSidecar(
            version, tmp_path, gateway.url, env | {"MEMORY_VECTOR_STORE": store.partition("-")[0]}
        )
        stock.python, facts = hy_python(version, with_stores=True), topic_facts("garden", 4)
        with stock:
            assert stock.add(" ".join(facts))["success"] and stock.add("The boat is blue.")["success"]
            audited = json.loads(fleetmem(stock, "audit", "--port", str(stock.port), "--json").stdout)[
                "checks"
            ]
            (tmp_path / "adopted.yaml").write_text(fleetmem(stock, "adopt", "--port", str(stock.port)).stdout)
        (collection,) = [check for check in audited if check["check"] == "collection"]
        assert (
            "store server" in collection["evidence"] if server else "holds 5 memories" in collection["actual"]
        )
        (adopted,) = load_inventory(tmp_path / "adopted.yaml").hosts.values()

        fleet = make_fleet(version=version, hosts={"atlas": ["hermes"]})
        fleet.inventory["hosts"]["atlas"] |= {
            "data_dir": adopted.spec.data_dir,
            "python": adopted.spec.python,
        }
        fleet.inventory["agents"]["hermes"]["user_id"] = "sam"
        if not server:
            assert f"the bank is in {store}" in fleet.run("apply", expect=1).text
        fleet.inventory["sidecar"]["store"] = adopted.spec.sidecar.store.model_dump(
            mode="json", exclude_none=True
        )
        fleet.run("apply")
        hermes = fleet.agent("hermes")
        hermes.store("The boat is red.")
        fleet.run("digest")
        assert hermes.facts() == sorted([*facts, "The boat is red."])
        assert "garden routine" in recalled(hermes, "garden routine")
        if server:
            return
        fleet.run("down")
        with stock:
            assert stock.add("The van is white.")["success"]
        fleet.run("apply", expect=None)
        assert "did not put there" in fleet.checks(expect=1)["store"]["actual"]
