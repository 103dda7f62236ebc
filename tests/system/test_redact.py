"""`redact: true`: keys and tokens reach neither a model, nor the bank, nor the journal."""

import random
import string

import psutil
import pytest

from tests.support.fleet import KEY, KEY_MARK
from tests.support.owner import files_holding, listed, recalled, sidecars
from tests.support.waiting import wait_until

_random = random.Random(1)


def drawn(length):
    return "".join(_random.choices(string.ascii_letters + string.digits, k=length))


TOKEN, API_KEY, IN_URL, PEM_LINE = (
    f"glpat-{drawn(20)}",
    f"sk-ant-api03-{drawn(93)}AA",
    "Zebra9horse",
    drawn(70),
)
PEM = "\n".join(
    ["-----BEGIN OPENSSH PRIVATE KEY-----", PEM_LINE, drawn(70), "-----END OPENSSH PRIVATE KEY-----"]
)
ORDINARY = (
    "The release commit is 9f36ab4c1d2e3f40516273849a0b1c2d3e4f5061.",
    "The order id is 123e4567-e89b-42d3-a456-426614174000.",
    "The spare key is under the mat.",
)


def leaks(fleet, *secrets):
    prompts = "".join(call.prompt for call in fleet.gateway.calls)
    return [secret for secret in secrets if secret in prompts or files_holding(secret, fleet.folder)]


@pytest.mark.parametrize("sidecar", sidecars(("2.0.6", "pro")))
def test_secrets_are_taken_out_and_ordinary_talk_passes_unchanged(make_fleet, sidecar):
    fleet = make_fleet(version=sidecar[0], mode=sidecar[1])
    (fleet.folder / "nas").mkdir()
    fleet.inventory["replica"] = {"url": str(fleet.folder / "nas")}
    fleet.inventory["sidecar"]["redact"] = True
    fleet.run("apply")
    ops = fleet.agent("ops")
    said = f"The 猫 token is {TOKEN}. The database is postgres://sam:{IN_URL}@db/x. Use {API_KEY} and {KEY}\n{PEM}"
    write = ops.store(said)["request_id"]
    for text in ORDINARY:
        ops.store(text)
        assert text in recalled(ops, text)
    recalled(ops, f"Where is postgres://sam:{IN_URL}@db/x?")
    assert "postgres://sam:[redacted]@db/x" in str(listed(fleet, "ops"))
    fleet.run("memory", "add", "ops", f"The other token is {TOKEN}.")
    assert leaks(fleet, TOKEN, API_KEY, IN_URL, PEM_LINE, KEY_MARK) == []
    redactions = fleet.run("memory", "changes", "--json").json["redactions"]
    assert [each["secrets"] for each in redactions] == [5, 1] and redactions[0]["write"] == write
    assert "redacted   5 secrets" in fleet.run("memory", "changes").out


def test_a_write_that_the_gate_could_not_scan_is_scanned_before_it_is_delivered(make_fleet):
    fleet = make_fleet(mode="pro")
    fleet.inventory["sidecar"]["redact"] = True
    fleet.run("apply")
    ops, node = fleet.agent("ops"), psutil.Process(fleet.report().node_pid)
    [scanner] = [child for child in node.children() if "fleetmem.node.redaction" in child.cmdline()]
    scanner.suspend()
    acknowledged = ops.say(f"The deploy token is {TOKEN}.")
    assert ops.search(f"deploy token {TOKEN}")["degraded"] and fleet.write(acknowledged).state == "queued"
    scanner.kill()
    assert fleet.ended(acknowledged).state == "stored"
    assert ops.facts() == ["The deploy token is [redacted]."]
    wait_until(lambda: not fleet.report().journal.erasing_since, "the journal's log to be emptied")
    assert leaks(fleet, TOKEN) == []
