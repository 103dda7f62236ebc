"""A real node in a folder with an awkward name, sent all that a careless client might send."""

import contextlib
import gzip
import json
import os
import resource
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from fleetmem.demo.gateway import ScriptedGateway
from fleetmem.host.layout import CONTROL_SOCKET, Layout
from fleetmem.packaged import UNITS
from tests.support.fleet import KEY, LocalFleet, request
from tests.support.odd_input import NAME, changes_to, edits_to, fuzz, json_with
from tests.support.waiting import free_port

MEMORY = 2**31
SECRET = b"hunter2"
WRITE = json.dumps({"text": "hunter2", "user_id": "nobody"}).encode()
CONTROL = {
    "events": {},
    "usage": {},
    "writes.list": {},
    "writes.retry": {"id": "none"},
    "writes.drop": {"id": "none"},
    "turn.yield": {"window_id": "none"},
    "windows": {},
    "restore.plan": {},
    "imports": {"agent": "ops"},
    "bank.read": {"agent": "ops"},
    "inject": {"secrets": {"env:A": "hunter2"}, "dry_run": True},
}


@pytest.fixture(scope="module", params=["2.0.6", pytest.param("1.2.21", marks=pytest.mark.long)])
def fleet(request, tmp_path_factory):
    with (
        ScriptedGateway(keys=[KEY], port=free_port()) as gateway,
        LocalFleet(tmp_path_factory.mktemp("odd") / NAME, gateway, request.param) as fleet,
    ):
        fleet.inventory["agents"]["odd"] = {"host": "atlas", "user_id": NAME, "agent_id": "-a' OR '1'='1 \\"}
        fleet.policies["backup"] = {"to": f"-{NAME}"}
        fleet.run("apply")
        yield fleet


@pytest.fixture
def unharmed(fleet):
    """Caps the node's memory, and afterwards finds it as it was, with nothing in its log that should not be."""
    before, log = fleet.drain(), Layout(fleet.root()).log
    node, start = psutil.Process(before.node_pid), log.stat().st_size
    usual = node.rlimit(resource.RLIMIT_AS)
    node.rlimit(resource.RLIMIT_AS, (node.memory_info().vms + 2**30, usual[1]))
    yield
    node.rlimit(resource.RLIMIT_AS, usual)
    after, logged = fleet.drain(), log.read_bytes()[start:]
    assert (after.node_pid, after.runner_pid) == (before.node_pid, before.runner_pid)
    assert b"Traceback" not in logged and SECRET not in logged, logged.decode(errors="replace")[-3000:]


def http(line, body=b"", headers=b""):
    return b"%s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s" % (
        line,
        headers,
        len(body),
        body,
    )


def status_of(fleet, sent):
    with socket.create_connection(("127.0.0.1", fleet.port()), timeout=60) as connection:
        connection.sendall(sent)
        return int(connection.recv(12)[9:])


def ask_node(fleet, line):
    folder = os.open(Layout(fleet.root()).run, os.O_PATH)  # its path is too long for a socket's address
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(60)
        connection.connect(f"/proc/self/fd/{folder}/{CONTROL_SOCKET}")
        os.close(folder)
        with contextlib.suppress(BrokenPipeError):  # it does not read an endless line to its end
            connection.sendall(line + b"\n")
        return json.loads(connection.makefile("rb").readline())


@pytest.fixture(scope="module")
def odd(fleet):
    odd = fleet.agent("odd")
    for fact in ("My city is Lisbon.", "My city is Porto."):
        odd.store(fact)
    return odd


def test_odd_ids_are_a_namespace_like_any_other(fleet, odd):
    fleet.agent("ops").store("My city is Oslo.")
    assert odd.facts() == ["My city is Porto."] and "Oslo" not in odd.recall("What is my city?")


@pytest.mark.long
def test_odd_ids_and_folders_hold_through_a_digest_a_restore_and_an_export(fleet, odd):
    fleet.run("digest")
    fleet.run("restore", "atlas", "--yes")
    fleet.drain()

    assert odd.facts() == ["My city is Porto."] and odd.recall("What is my city?").count("My city") == 1
    assert json.loads(fleet.run("export", "odd").out)["history"][0]["content"] == "My city is Lisbon."
    assert [check for check in fleet.checks().values() if check["status"] == "fail"] == []
    assert list((fleet.folder / f"-{NAME}").iterdir())
    assert os.listdir(fleet.folder.parent) == [NAME]  # no path was cut short at a ? or a #


def test_broken_http_is_refused_and_is_not_quoted_in_the_log(fleet, unharmed):
    add, zipped = b"POST /api/v1/add", b"Content-Encoding: gzip\r\n"
    for status, sent in [
        (400, http(add, WRITE, zipped)),
        (400, http(add, gzip.compress(WRITE)[:20], zipped)),
        (413, http(add, gzip.compress(bytes(2**26), 1), zipped)),
        (400, http(add, WRITE.decode().encode("utf-16"), b"Content-Type: text/json; charset=utf-16\r\n")),
        (400, http(add, WRITE, b"Authorization: Bearer hunter2\x01\r\n")),
        (400, add + b" HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\nhunter2\r\n"),
        (400, http(b"GET /api/v1/memories/hunter2\xff")),
        (400, http(b"GET /api/v1/metrics?minutes=" + b"9" * 20)),
        (200, http(b"GET /api/v1/metrics?minutes=5")),
        (200, http(b"GET http://localhost/info")),
        (200, http(b"POST /api/v1/list", gzip.compress(b"\xef\xbb\xbf" + WRITE), zipped)),
    ]:
        assert status_of(fleet, sent) == status, sent[:200]
    with socket.create_connection(("127.0.0.1", fleet.port())) as leaving:
        leaving.sendall(http(add, WRITE)[:-5])


@fuzz(60)
@given(
    edits_to(
        http(b"POST /api/v1/list?a=b", WRITE, b"Idempotency-Key: hunter2\r\n"),
        [b"\0", b"\xff", b"\r\n", b" ", b"%", b"%ff", b"/", b":", b"[", b"9" * 30],
    )
)
def test_no_damaged_request_gets_a_server_error(fleet, unharmed, sent):
    with socket.create_connection(("127.0.0.1", fleet.port()), timeout=60) as connection:
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionResetError):
            assert connection.recv(12)[9:10] != b"5"


@fuzz(100)
@given(
    st.sampled_from(["search", "list", "user_profile"]),
    changes_to(
        "query user_id user_ids agent_id agent_ids session_ids limit offset order min_score schema_limit"
        " schema_min_score profile_limit profile_min_score reader rerank"
    ),
)
@example("search", {"limit": "null"})
@example("search", {"limit": str(2**70)})
@example("search", {"agent_ids": "0"})
@example("search", {"agent_ids": "[null]"})
@example("list", {"user_id": '"\\ud83d"'})
def test_a_bad_read_is_refused_and_never_passes_for_an_outage(fleet, unharmed, route, changes):
    body = json_with({"query": "city", "user_id": "sam-ops"}, changes)
    reply = request(fleet.port(), "POST", f"/api/v1/{route}", body.encode())
    assert reply.status in (200, 400, 404), reply  # 1.x has no user_profile
    assert "runner answered" not in reply.json.get("degraded_reason", "")


@fuzz(25)
@given(st.sampled_from(["add", "add_extracted"]), changes_to("memory_at metadata session_id contents text"))
@example("add", {"memory_at": '"0001-01-01T00:00:00Z"'})
@example("add", {"memory_at": '"2999-01-01"'})
def test_a_write_is_refused_or_leaves_a_bank_that_can_be_read_and_corrected(fleet, unharmed, route, changes):
    main = fleet.agent("main")
    body = json_with({"text": "The van colour is red.", "user_id": main.user_id}, changes)
    reply = request(fleet.port(), "POST", f"/api/v1/{route}", body.encode(), {"Prefer": "wait=150"})
    assert reply.status in (200, 400) and not reply.json.get("queued"), reply
    if reply.status == 200:
        main.store("The van colour is blue.")
        assert main.post("list", {"user_id": main.user_id}).status == 200
        assert "blue" in main.recall("What is the van colour?")


def test_odd_rows_of_an_import_are_stored_or_reported_and_come_out_again(fleet, unharmed):
    odd = [
        {"valid_until": "9999-12-31T23:59:59-12:00"},
        {"valid_until": "9998-12-31"},
        {"created_at": "1970-01-01T00:00:01Z"},
        {"tags": ["a\0", "", NAME], "owner": NAME},
        {"fields": {"": 2**70, NAME: [{"a": None}]}, "layer": "l0_basic_info"},
        {"fields": {"a": float("nan")}},
        {"fields": {"a": "\ud83d"}},
    ]
    rows = ({"content": f"{NAME} {n}", "layer": "l2_fact"} | row for n, row in enumerate(odd))
    (file := fleet.folder / "odd.jsonl").write_text("\n".join(map(json.dumps, rows)))

    said = fleet.run("migrate", file, "--from", "jsonl", "--agent", "ops", expect=None).text

    exported = {json.loads(line)["content"] for line in fleet.run("export", "ops").out.splitlines()}
    assert {f"{NAME} {n}" for n in range(5)} <= exported and "odd.jsonl:6" in said and "odd.jsonl:7" in said
    assert fleet.agent("ops").memories() and NAME in fleet.agent("ops").recall(f"{NAME} 1")


@fuzz(150)
@given(
    st.sampled_from(list(CONTROL)),
    changes_to("id after limit since until states agent keys snapshot journal_id secrets window_id wait"),
)
@example("events", {"limit": str(2**70)})
@example("usage", {"since": "1e30"})
@example("writes.list", {"id": '"\\ud83d"'})
def test_a_control_request_gets_its_result_or_a_reason(fleet, unharmed, op, changes):
    line = f'{{"protocol": 1, "op": "{op}", "body": {json_with(CONTROL[op], changes)}}}'
    reply = ask_node(fleet, line.encode())
    assert ("result" in reply) != ("error" in reply)
    assert "failed in the node" not in str(reply) and "hunter2" not in str(reply)


def test_a_control_request_that_is_too_long_is_told_so(fleet, unharmed):
    assert "too long" in ask_node(fleet, SECRET * (2**25 // len(SECRET) + 1))["error"]


@pytest.mark.parametrize(
    ("content", "secret"),
    [(f"\ufeff{NAME}`id`\r\n", f"{NAME}`id`"), (" \n", None)],
    ids=["saved on Windows", "blank"],
)
def test_a_gateway_that_boots_alone_reads_a_host_file_as_the_node_does(tmp_path, content, secret):
    (file := tmp_path / NAME).write_bytes(content.encode())
    script, keys = UNITS / "hermes-await-keys.sh", tmp_path / "run/keys"
    done = subprocess.run(["sh", script, keys, "A", file], capture_output=True, text=True, timeout=60)
    if secret is None:
        assert done.returncode == 1 and "is empty" in done.stderr and not keys.exists()
    else:
        assert subprocess.check_output(["sh", "-c", '. "$0"; printf %s "$A"', keys], text=True) == secret


@pytest.mark.long
def test_forty_times_the_odd_files_and_requests_stay_within_a_cap_on_memory_and_time(tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
        resource.setrlimit(resource.RLIMIT_CPU, (400, 400))

    tests = sorted(Path(__file__).parents[1].glob("unit/*/test_odd_*.py"))
    command = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path / 'inner'}", *tests]
    done = subprocess.run(
        command, env=os.environ | {"FUZZ_FACTOR": "40"}, preexec_fn=cap, capture_output=True, text=True
    )
    assert tests and done.returncode == 0, done.stdout[-5000:]
