"""Tokens, `listen` and the clients' replies, on a real node with real Hy-Memory."""

import contextlib
import json
import os
import subprocess
import sys
from urllib.parse import quote

import pytest

from fleetmem.demo.sentences import topic_facts
from fleetmem.node.keyring import runtime_file
from fleetmem.protocol.requests import ListWrites
from tests.support.faults import Hangs
from tests.support.fleet import bearer, request, running_fleet
from tests.support.tools import NEWEST_IN_CI, apt_program, unavailable
from tests.support.waiting import wait_until

AGENTS = {"atlas": ["ops", "main", "open"]}
OPS = {"user_id": "sam-ops", "agent_id": "ops"}
SECRET_WORD = "boiler"  # in every memory of ops, and in no other


@pytest.fixture(scope="module", params=NEWEST_IN_CI)
def guarded(request, tmp_path_factory):
    """`ops` and `main` have tokens, and `open` has none. Each has memories, and `ops` a schema."""
    with running_fleet(tmp_path_factory.mktemp("access"), version=request.param, hosts=AGENTS) as fleet:
        for fact in [*topic_facts(SECRET_WORD, 5), "My name is Boiler Bob."]:
            fleet.agent("ops").store(fact)
        for agent in ("main", "open"):
            fleet.agent(agent).store(f"The {agent} supplier is Contoso.")
        fleet.run("digest")
        fleet.give_token("ops"), fleet.give_token("main")
        assert "nothing restarts" in fleet.run("apply").err
        yield fleet


def requests_for_the_memories_of_ops(fleet):
    ops = fleet.agent("ops")
    fact = next(memory["memory_id"] for memory in ops.memories() if memory["layer"] == "l2_fact")
    listed = ops.post("list", OPS).json
    (schema,) = [node["memory_id"] for node in listed["graph"]["nodes"] if node["layer"] == "l6_schema"]
    search = {"query": "Who is the supplier?", "min_score": 0}
    posts = [
        ("add", {"text": "The supplier is Mallory.", **OPS}),
        ("add", {"text": "The supplier is Mallory.", "user_id": "sam-ops"}),
        ("add", {"text": "The supplier is Mallory.", "user_id": "sam-ops", "agent_id": "other"}),
        ("add_extracted", {"contents": ["The supplier is Mallory."], **OPS}),
        ("search", search | OPS),
        ("search", search | {"user_ids": ["sam-main", "sam-ops"]}),
        ("search", search | {"user_ids": ["sam-open", "sam-ops"]}),
        ("search", search | {"user_ids": ["sam-ops"], "user_id": "sam-open"}),
        ("search", search | {"user_ids": ["sam-open"], "agent_ids": ["ops"]}),
        ("list", OPS),
        ("list", {"agent_id": "ops"}),
        ("list", {}),
        ("user_profile", {"user_id": "sam-ops"}),
        ("user_profile", {"user_id": " sam-ops "}),
        ("user_profile", {}),
        ("correct", {"memory_id": fact, "content": "The supplier is Mallory.", **OPS}),
        ("forget", {"memory_id": fact, **OPS}),
        ("delete_all", {"user_id": "sam-ops"}),
        ("delete_all", {"user_id": "sam-ops", "agent_ids": ["ops"]}),
    ]
    by_id = [("GET", None), ("PUT", {"content": "The supplier is Mallory."}), ("DELETE", None)]
    return [
        *(("POST", f"/api/v1/{route}", body) for route, body in posts),
        *((method, f"/api/v1/memories/{id}", body) for id in (fact, schema) for method, body in by_id),
    ]


def test_no_route_serves_a_request_with_no_token_a_wrong_one_or_another_agents(guarded):
    ops, other = guarded.agent("ops"), guarded.agent("main").token
    asked = requests_for_the_memories_of_ops(guarded)
    before, journal = ops.memories(), guarded.link().call(ListWrites()).writes
    ways = [
        ("", {}, 401),
        ("", bearer("a-wrong-token-0123456789"), 401),
        ("", bearer(ops.token[:-1]), 401),
        ("", bearer(other), 403),
        ("/t/a-wrong-token-0123456789", {}, 401),
        (f"/t/{quote(other, safe='')}", {}, 403),
    ]
    for method, path, body in asked:
        for prefix, headers, status in ways:
            reply = request(ops.port, method, prefix + path, body, headers)
            assert (reply.status, reply.json["success"]) == (status, False), (method, path, body, reply)
            assert SECRET_WORD not in json.dumps(reply.json).lower()
    for path in ("/info", "/api/v1/status", "/api/v1/metrics", "/health"):
        reply = request(ops.port, "GET", path)
        assert reply.status == 200 and SECRET_WORD not in json.dumps(reply.json).lower()
    assert (ops.memories(), guarded.link().call(ListWrites()).writes) == (before, journal)
    access = guarded.checks()["access"]
    assert access["status"] == "warn" and "refused" in access["actual"]


def test_a_token_reaches_its_own_memories_by_header_and_by_path_and_no_others(guarded):
    main, prefix = guarded.agent("main"), f"/t/{quote(guarded.agent('main').token, safe='')}"
    main.store("The kayak is red.")
    (kayak,) = [memory["memory_id"] for memory in main.memories() if memory["content"] == "The kayak is red."]
    path = f"{prefix}/api/v1/memories/{kayak}"
    assert request(main.port, "GET", path).json["content"] == "The kayak is red."
    assert request(main.port, "PUT", path, {"content": "The kayak is blue."}).status == 200
    assert "The kayak is blue." in main.facts()
    assert request(main.port, "DELETE", path).status == 200
    assert main.facts() == ["The main supplier is Contoso."]
    assert request(main.port, "DELETE", f"{prefix}/api/v1/memories/no-such-id").status == 404
    assert request(main.port, "GET", f"{prefix}/health").json == {"status": "alive"}
    assert main.post("list", {"user_id": "sam-open"}).status == 403
    assert guarded.agent("open").facts() == ["The open supplier is Contoso."]


def test_fleetmems_own_requests_get_through_and_no_token_is_on_the_disk(guarded):
    suite = guarded.folder / "probes.yaml"
    suite.write_text(
        "version: 1\nagents:\n  ops:\n    - {ask: Who is the boiler supplier, expect: Northwind}\n"
    )
    guarded.run("probe", suite)
    assert guarded.checks("--deep")["canary"]["status"] == "pass"
    tokens = [guarded.agent(name).token for name in ("ops", "main")]
    files = [file for file in guarded.folder.rglob("*") if file.is_file()]
    assert guarded.root() / "tokens.json" in files
    for mark in (token[4:-2] for token in tokens):  # the part that no quoting changes
        assert not [file for file in files if mark.encode() in file.read_bytes()]
        assert mark not in "".join(guarded.outputs)


def test_each_client_gets_a_reply_that_it_accepts_with_nothing_twice(guarded):
    ops, asked = guarded.agent("ops"), "What is the boiler routine, and who is the boiler supplier?"

    def shown(channels, names):
        return [hit["content"] for name in names for hit in channels.get(name, ())]

    held = guarded.gateway.inject(Hangs(), "extract")
    try:
        ops.say("The boiler valve is stuck. The boiler door is open.")
        held.arrived.wait(60)
        released = ops.search(asked)["memories"]
        for_the_plugin = shown(released, ("profile", "proactive", "normal"))
        assert [hit["memory_id"] for hit in released["normal"] if hit.get("pending")] == ["", ""]
        assert len(set(for_the_plugin)) == len(for_the_plugin) and "routine" in str(for_the_plugin)
        for client in ("hy-memory-provider", "openclaw"):
            guarded.inventory["agents"]["ops"]["client"] = client
            guarded.run("apply")
            channels = ops.search(asked)["memories"]
            ids = [hit["memory_id"] for hits in channels.values() for hit in hits]
            assert set(channels) == {"normal", "schema", "proactive"}
            assert all(ids) and len(set(ids)) == len(ids)
            assert sorted(shown(channels, channels)) == sorted(for_the_plugin)
    finally:
        guarded.gateway.heal()
        guarded.drain()


def test_tokens_work_after_a_reboot_and_a_rotation_loses_no_write(make_fleet):
    fleet = make_fleet(hosts={"atlas": ["ops"]})
    fleet.give_token("ops", "short")
    assert "is not 16 to 512" in fleet.run("apply", expect=2).err and not fleet.root().exists()
    fleet.give_token("ops")
    fleet.run("apply")
    first = fleet.agent("ops")

    fleet.kill_node()
    runtime_file(fleet.root()).unlink()
    node = [sys.executable, "-I", "-m", "fleetmem.node", fleet.root()]
    with subprocess.Popen(node, env={"HOME": fleet.env["HOME"]}) as rebooted:
        try:
            fleet.wait_for(lambda report: report.missing_secrets, "a node that lacks its secrets")
            first.say("The kayak is red.")
            assert request(first.port, "POST", "/api/v1/add", {"text": "x", **OPS}).status == 401

            fleet.give_token("ops")
            assert fleet.checks()["secrets"]["status"] == "fail"
            fleet.run("apply")
            first.say("The boiler is old.")
            second = fleet.agent("ops")
            second.store("The piano is tuned.")
            assert second.facts() == ["The boiler is old.", "The kayak is red.", "The piano is tuned."]

            fleet.give_token("ops")
            fleet.run("apply")
            assert (first.post("list", OPS).status, second.post("list", OPS).status) == (401, 200)
        finally:
            fleet.kill_node()
            rebooted.kill()


@contextlib.contextmanager
def neighbour():
    """A network namespace, and the `ip` commands that give each end of its one link an address."""
    ip, name = apt_program("ip", "iproute2"), f"fm{os.getpid()}"
    if subprocess.run([ip, "netns", "add", name], capture_output=True).returncode:
        unavailable("making a network namespace needs root")
    try:
        yield name, lambda line: subprocess.run([ip, *line.split()], check=True, capture_output=True)
    finally:
        subprocess.run([ip, "netns", "delete", name], check=True)  # and with it the link


ASKING = """
import http.client, json, sys
address, port, route, body, headers = json.load(sys.stdin)
gate = http.client.HTTPConnection(address, port, timeout=120)
gate.request("POST" if body else "GET", route, body and json.dumps(body), headers)
reply = gate.getresponse()
print(json.dumps([reply.status, json.load(reply)]))
"""


def test_an_agent_in_another_network_namespace_stores_and_recalls_through_listen(make_fleet):
    fleet, near, far = make_fleet(hosts={"atlas": ["ops", "open"]}), "198.18.77.1", "198.18.77.2"
    token = bearer(fleet.give_token("ops"))
    fleet.inventory["hosts"]["atlas"]["listen"] = [near]
    with neighbour() as (name, ip):

        def ask(route, body=None, headers=None):
            command = [apt_program("ip", "iproute2"), "netns", "exec", name, sys.executable, "-c", ASKING]
            given = json.dumps([near, fleet.port(), route, body, headers or {}])
            done = subprocess.run(command, input=given, text=True, capture_output=True)
            return json.loads(done.stdout) if done.stdout else done.stderr.splitlines()[-1]

        assert f"cannot listen on {near}" in fleet.run("apply").err  # as at a boot, before the tailnet is up
        assert fleet.checks()["access"]["status"] == "fail"
        ip(f"link add {name} type veth peer name eth0 netns {name}")
        ip(f"address add {near}/30 dev {name}"), ip(f"link set {name} up")
        ip(f"-n {name} address add {far}/30 dev eth0"), ip(f"-n {name} link set eth0 up")
        wait_until(lambda: ask("/health") == [200, {"status": "alive"}], "the gate to take up the address")
        assert fleet.checks()["access"]["status"] == "pass"

        assert (
            ask("/api/v1/add", {"text": "The kayak is red.", **OPS}, token | {"Prefer": "wait=100"})[0] == 200
        )
        status, found = ask("/api/v1/search", {"query": "kayak", **OPS}, token)
        assert status == 200 and "The kayak is red." in found["memories"]["normal"][0]["content"]
        for route, body in [
            ("/info", None),
            ("/api/v1/list", {"user_id": "sam-open"}),
            ("/api/v1/list", OPS),
        ]:
            assert ask(route, body)[0] == 401
        assert ask("/api/v1/list", OPS, token | {"Origin": "http://page.example"})[0] == 403
        assert fleet.agent("open").facts() == []

        del fleet.inventory["hosts"]["atlas"]["listen"]
        assert fleet.checks()["access"]["actual"] == "not applied"
        fleet.run("apply")
        assert "ConnectionRefusedError" in ask("/health")
