"""What users' scripts, clients and dashboards read keeps its recorded shape."""

import contextlib
import json
import sqlite3
import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fleetmem.demo.sentences import topic_facts
from tests.support.faults import Thinks
from tests.support.fleet import Agent, request
from tests.support.hermes import hermes_fleet, record_turns
from tests.support.shapes import keeps_shape
from tests.support.stock import StockSidecar
from tests.support.waiting import free_port, wait_until

HERMES_TABLES = """
CREATE TABLE sessions (id, source, started_at, parent_session_id);
CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, content, timestamp);
"""


@pytest.fixture
def fleet(tmp_path_factory):
    with hermes_fleet(tmp_path_factory.mktemp("output"), hosts={"atlas": ["ops"]}) as fleet:
        fleet.inventory["sidecar"]["llm"]["price"] = {"input": 0.5, "output": 1.0}
        fleet.inventory["notify"] = [f"json://127.0.0.1:{free_port()}"]
        fleet.policies["digest"] = {"schedule": "0 0 29 2 *"}
        yield fleet


def shown(fleet, name, *arguments, expect=0):
    return keeps_shape(
        name, fleet.run(*name.partition(":")[0].split(), *arguments, "--json", expect=expect).json
    )


def the_commands_that_need_no_host(fleet):
    shown(fleet, "validate")
    shown(fleet, "init: any command's error", expect=2)
    keeps_shape("init", fleet.run("-i", "new.yaml", "init", "--json").json)
    (fleet.folder / "new.yaml").write_text("version: 1\n")
    keeps_shape("validate: problems", fleet.run("-i", "new.yaml", "validate", "--json", expect=2).json)
    schema = fleet.run("schema", "--json").json
    keeps_shape("schema", schema | {"$defs": {}, "properties": {key: {} for key in schema["properties"]}})
    shown(fleet, "silence add", "token_cap_hit", "--limit", "atlas")
    shown(fleet, "silence list")
    shown(fleet, "silence")
    shown(fleet, "alerts test", expect=1)


def a_rollout(fleet):
    shown(fleet, "writes list: no node", expect=1)
    shown(fleet, "plan", expect=1)
    shown(fleet, "apply")
    stored = fleet.agent("ops").store(" ".join(topic_facts("boiler", 5)))
    keeps_shape("gate: stored", {key: stored[key] for key in ("success", "request_id", "memory_id")})
    verified = shown(fleet, "verify", "--deep")
    keeps_shape("names of checks", {check["check"]: check["status"] for check in verified["checks"]})
    shown(fleet, "logs", "atlas")


def the_gates_routes(fleet):
    ops, scope = fleet.agent("ops"), {"user_id": "sam-ops", "agent_id": "ops"}
    keeps_shape("gate: queued", ops.say("The kayak colour is red."))
    keeps_shape("gate: refused", ops.post("add", {}).json)
    fleet.drain()
    (kayak,) = [memory["memory_id"] for memory in ops.memories() if memory["content"].startswith("The kayak")]
    for method, path, body in (
        *(("GET", path, None) for path in ("/health", "/healthz", "/info")),
        *(("GET", f"/api/v1/{route}", None) for route in ("status", "metrics", f"memories/{kayak}")),
        *(("POST", f"/api/v1/{route}", scope) for route in ("list", "user_profile")),
        ("POST", "/api/v1/search", {"query": "kayak", **scope}),
        ("POST", "/api/v1/add_extracted", {"contents": ["The violin case is black."], **scope}),
        ("PUT", f"/api/v1/memories/{kayak}", {"content": "The kayak colour is blue."}),
        ("DELETE", f"/api/v1/memories/{kayak}", None),
        ("POST", "/api/v1/delete_all", {"user_id": "nobody"}),
    ):
        assert request(ops.port, method, path, body).status == 200, f"{method} {path}"


def the_journals_commands(fleet):
    stray = keeps_shape(
        "gate: parked", Agent(fleet.port(), "nobody", "stray").say("The meadow fence is low.")
    )
    shown(fleet, "writes drop", stray["request_id"], "--yes")
    shown(fleet, "writes list", "--all")
    shown(fleet, "writes retry", stray["request_id"], "--agent", "ops")
    with contextlib.closing(sqlite3.connect(fleet.home("ops") / "state.db")) as sessions:
        sessions.executescript(HERMES_TABLES)
    record_turns(fleet.home("ops"), "lost", "cli", ["The orchard ladder is tall."], ago=60)
    shown(fleet, "writes replay", "ops")


def memories_in_and_out(fleet):
    lines = [{"content": "The attic lamp is blue.", "created_at": "2024-04-01T09:00:00Z"}] * 2 + [{}]
    (fleet.folder / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    source = ("in.jsonl", "--from", "jsonl", "--agent", "ops")
    shown(fleet, "migrate: dry run", *source, "--dry-run")
    shown(fleet, "migrate", *source)
    fleet.agent("ops").store("The boiler supplier is Contoso.")
    shown(fleet, "export", "ops", "--output", "out.jsonl")
    keeps_shape("export: lines", list(map(json.loads, (fleet.folder / "out.jsonl").read_text().splitlines())))
    questions = [{"ask": "Who is the boiler supplier?", "expect": word} for word in ("Contoso", "Fabrikam")]
    (fleet.folder / "probes.yaml").write_text(json.dumps({"agents": {"ops": questions}}))
    shown(fleet, "probe", "probes.yaml", expect=1)
    shown(fleet, "bench: dry run", "--dry-run")


def windows(fleet):
    shown(fleet, "digest")
    shown(fleet, "backup: list", "list")
    shown(fleet, "restore: dry run", "atlas", "--dry-run")
    shown(fleet, "repair graph: dry run", "atlas", "--dry-run")
    shown(fleet, "repair embeddings: dry run", "atlas", "--all", "--dry-run")
    shown(fleet, "repair namespace: dry run", "atlas", "--dry-run")
    shown(fleet, "history")


def watching(fleet):
    fleet.gateway.inject(Thinks(20_000), "extract")
    fleet.agent("ops").store("The garage door is grey.")
    fleet.gateway.heal()
    Agent(fleet.port(), "nobody", "stray").say("The harbour boat is yellow.")  # an alert that is not muted
    shown(fleet, "run", "--once", expect=1)
    shown(fleet, "alerts")
    shown(fleet, "cost")
    fleet.run("pause", "atlas")
    shown(fleet, "status")


def the_metrics_and_their_labels(fleet):
    controller = fleet.start("run", "--port", "0")
    page = next(line for line in controller.stderr if "status page" in line).split()[-1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def samples():
        with direct.open(f"{page}metrics", timeout=60) as reply:
            families = text_string_to_metric_families(reply.read().decode())
        return {sample.name: sample.labels for family in families for sample in family.samples}

    keeps_shape(
        "metrics", wait_until(lambda: "fleetmem_memories" in (found := samples()) and found, "a pass")
    )
    controller.terminate()
    fleet.finish(controller)


def taking_the_fleet_down(fleet):
    shown(fleet, "down")


def test_a_fleets_whole_life(fleet):
    the_commands_that_need_no_host(fleet)
    a_rollout(fleet)
    the_gates_routes(fleet)
    the_journals_commands(fleet)
    memories_in_and_out(fleet)
    windows(fleet)
    watching(fleet)
    the_metrics_and_their_labels(fleet)
    taking_the_fleet_down(fleet)


def test_the_wikis_commands(fleet):
    for name in ("vault/wiki/page.md", "vault/raw/clip.md"):
        (fleet.folder / name).parent.mkdir(parents=True)
        (fleet.folder / name).write_text("A note.\n")
    shown(fleet, "wiki check", "vault", expect=1)
    (fleet.folder / "vault/raw/clip.md").write_text("Another note.\n")
    shown(fleet, "wiki accept", "vault")


@pytest.mark.long
def test_the_commands_that_start_runners(fleet):
    a_rollout(fleet)
    fleet.agent("ops").store("The garage door is grey.")
    shown(fleet, "bench", "--yes", "--samples", "2")
    shown(fleet, "backup")
    shown(fleet, "restore", "atlas", "--yes")
    shown(fleet, "repair graph", "atlas", "--yes")


def test_a_sidecar_that_was_started_by_hand(fleet):
    with StockSidecar("2.0.6", fleet.folder / "by-hand", fleet.gateway.url) as sidecar:
        audited = shown(fleet, "audit", "--port", sidecar.port, expect=None)
        keeps_shape("names of the audit's checks", {c["check"]: c["status"] for c in audited["checks"]})
        adopted = fleet.run("adopt", "--port", sidecar.port, "--json").json
    (host,) = adopted["inventory"]["hosts"].values()
    keeps_shape("adopt", adopted | {"inventory": adopted["inventory"] | {"hosts": {}}})
    keeps_shape("adopt: a host", {key: host[key] for key in ("port", "data_dir", "sidecar")})
