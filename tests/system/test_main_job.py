"""The main job from end to end, with real Vault, ntfy and Hy-Memory, and a real embedder under Ollama."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import psutil
import pytest
from uv import find_uv_bin

from fleetmem.demo.gateway import topic_facts
from tests.support import faults
from tests.support.fleet import KEY, KEY_MARK
from tests.support.secret_hunt import places_holding
from tests.support.store_reader import read_stores, schemas_in
from tests.support.tools import HY_VERSIONS

# A digest draws a schema from four facts whose vectors are between 0.55 and 0.92 alike, as each agent's are.
FACTS = {
    "ops": (
        "The boiler supplier is Northwind.",
        "The boiler supplier for spare parts is Fabrikam.",
        "The boiler supplier for repairs is Litware.",
        "The boiler supplier for inspections is Tailspin.",
    ),
    "main": (
        "My coffee for the morning is black.",
        "My coffee for the summer is iced.",
        "My coffee for the evening is decaf.",
        "My coffee for the weekend is milky.",
    ),
    "scout": (
        "My kayak for the sea is long and red.",
        "My kayak for rivers is short and green.",
        "My kayak for lakes is wide and blue.",
        "My kayak for guests is old and yellow.",
    ),
}


@pytest.mark.parametrize("version", HY_VERSIONS)
def test_from_inventory_to_alerts(make_fleet, gateway, ollama, vault, ntfy, tmp_path, version):
    topic = f"fleet-{version.replace('.', '')}"
    vault.put("secret/fleet/gateway", api_key=KEY)
    gateway.keys = {KEY}
    fleet = make_fleet(version=version, hosts={"atlas": ["ops", "main", "scout"]})
    fleet.env = {name: fleet.env[name] for name in ("HOME", "PATH")} | vault.env
    fleet.inventory["sidecar"]["llm"] |= {"api_key": "vault:secret/fleet/gateway#api_key"}
    fleet.inventory["sidecar"]["llm"] |= {"thinking": {"write": False, "digest": True}}
    fleet.inventory["sidecar"]["embedder"] = ollama.embedder
    fleet.inventory["notify"] = [ntfy.url(topic)]
    fleet.policies["alerts"] = {"fast_writes": {"baseline": 8}}
    ops, main = fleet.agent("ops"), fleet.agent("main")

    fleet.run("validate")
    fleet.run("plan", expect=1)
    fleet.run("apply")
    started = fleet.report()
    gateway.forget_calls()
    embedded = ollama.statuses("/v1/embeddings")
    assert fleet.run("apply").out == fleet.run("plan").out == "atlas: no changes\n"
    assert fleet.run("verify", "--json").json["ok"]
    (status,) = fleet.run("status", "--json").json["hosts"]
    assert (status["state"], status["node_pid"], status["runner_pid"]) == (
        "serving",
        started.node_pid,
        started.runner_pid,
    )
    assert gateway.calls == [] and ollama.statuses("/v1/embeddings") == embedded != []

    gateway.latency.update(extract=3, reconcile=3)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: [fleet.agent(name).store(fact) for fact in FACTS[name]], FACTS))
    gateway.latency.clear()
    question = "Which company sells us furnaces?"  # It shares no word with its answer.
    assert "Northwind" in ops.recall(question)
    assert "boiler" not in main.recall(question)

    checks = fleet.checks("--deep", expect=0)
    assert {check["status"] for check in checks.values()} == {"pass"} and "canary" in checks
    assert not any(b"amber" in file.read_bytes() for file in fleet.root().glob("journal.db*"))
    assert fleet.run("run", "--once", "--json").json["alerts"] == []

    (window,) = fleet.run("digest", "--json").json["windows"]
    assert window["outcome"] == "digested"
    assert datetime.fromisoformat(window["started"]).tzinfo and window["ended"] >= window["started"]
    assert [(a["facts"], a["clusters"], a["schemas"]) for a in window["agents"]] == [(4, 1, 1)] * 3
    thinking = {
        call.stage: call.body["thinking"]["type"] for call in gateway.calls if "thinking" in call.body
    }
    assert (thinking["extract"], thinking["digest"]) == ("disabled", "enabled")

    for fact in topic_facts("piano", 6):
        ops.store(fact)
    gateway.inject(faults.Thinks(20_000), "reconcile")
    ops.store("The boiler supplier is Contoso.")
    fleet.run("run", "--once")
    assert {alert["name"] for alert in fleet.run("alerts", "--json").json["alerts"]} == {
        "writes_too_fast",
        "token_cap_hit",
    }
    sent = str(ntfy.messages(topic))
    assert "writes_too_fast" in sent and "token_cap_hit" in sent and "Contoso" not in sent

    report = fleet.report()
    runner = psutil.Process(report.runner_pid)
    assert runner.environ() == {}
    meter_ports = {
        c.laddr.port for c in psutil.Process(report.node_pid).net_connections() if c.status == "LISTEN"
    }
    assert {c.raddr.port for c in runner.net_connections() if c.raddr} <= meter_ports
    assert psutil.Process(report.node_pid).terminal() is None
    fleet.run("logs", "atlas")
    for secret in (KEY_MARK, vault.token):
        assert (
            places_holding(secret, tmp_path, [*fleet.outputs, sent], [report.node_pid, report.runner_pid])
            == []
        )
    assert [path for path in fleet.root().rglob("*") if path.stat().st_mode & 0o077] == []

    fleet.run("down")
    stores = fleet.data_dir() / "data"
    assert [schema["has_vector"] for schema in schemas_in(stores, "ops")] == [True]
    assert {row["user_id"] for row in read_stores(stores, version)["rows"]} == {
        "sam-ops",
        "sam-main",
        "sam-scout",
    }


@pytest.mark.parametrize("version", HY_VERSIONS)
def test_pro_and_lite_store_and_recall_and_get_a_snapshot_but_no_digest(make_fleet, version):
    fleet = make_fleet(version=version, mode="pro", hosts={"pro": ["ops"], "lite": ["main"]})
    fleet.inventory["hosts"]["lite"]["sidecar"] = {"mode": "lite"}
    fleet.run("apply")

    for host, agent in (("pro", fleet.agent("ops")), ("lite", fleet.agent("main"))):
        assert fleet.write(agent.store("The boiler supplier is Northwind."), host).state == "stored"
        # The scripted embedder matches words, and lite mode embeds the whole turn.
        assert "Northwind" in agent.recall("User: the boiler supplier is? Assistant: noted.")
    assert {check["status"] for check in fleet.checks("--deep").values()} == {"pass"}
    (window,) = fleet.run("digest", "--json", "--limit", "pro").json["windows"]
    assert window["outcome"] == "skipped" and window["snapshot"]
    assert fleet.gateway.calls_to("digest") == []


def test_apply_builds_the_runners_environment_and_refuses_edits_that_would_orphan_memories(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    inventory = fleet.inventory
    del inventory["hosts"]["atlas"]["python"]
    fleet.env |= {
        name: value for name, value in os.environ.items() if name.startswith(("SSL_", "UV_", "PIP_"))
    }
    fleet.env["UV_CACHE_DIR"] = subprocess.check_output([find_uv_bin(), "cache", "dir"], text=True).strip()
    fleet.run("apply")
    ops, before = fleet.agent("ops"), fleet.report()
    ops.store("The boiler supplier is Northwind.")
    assert psutil.Process(before.runner_pid).cmdline()[0].startswith(str(fleet.root()))

    for section, key, value, advice in (
        (inventory["agents"]["ops"], "user_id", "sam", "`user_id: sam-ops`"),
        (inventory["sidecar"], "collection", "other", "`collection: agent_memories`"),
        (inventory["sidecar"]["embedder"], "model", "another-embedder", "fleetmem repair embeddings atlas"),
        (inventory["sidecar"]["embedder"], "dims", 384, "fleetmem repair embeddings atlas"),
        (inventory["hosts"]["atlas"], "data_dir", str(fleet.folder / "elsewhere"), "`data_dir: "),
        (inventory["hosts"]["atlas"], "root", str(fleet.folder / "moved"), "`root: "),
        (inventory, "agents", {"operations": {"host": "atlas"}}, "`agent_id: ops`"),
    ):
        original = dict(section)
        section[key] = value
        assert advice in fleet.run("apply", expect=1).err
        section.clear()
        section.update(original)
    fleet.save()
    assert fleet.report().runner_pid == before.runner_pid

    inventory["sidecar"]["llm"]["model"] = "another-chat"
    assert fleet.checks(expect=1)["llm"]["actual"] == "scripted-chat"
    fleet.run("apply")
    after = fleet.report()
    assert after.node_pid == before.node_pid and after.runner_pid != before.runner_pid
    assert "Northwind" in ops.recall("boiler supplier")

    inventory["agents"]["ops"]["user_id"] = "sam"
    fleet.run("apply", "--start-empty", "ops")
    assert fleet.agent("ops").facts() == [] and ops.facts() == ["The boiler supplier is Northwind."]
    assert fleet.checks(expect=0)["namespace"]["status"] == "warn"
