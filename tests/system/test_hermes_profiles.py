"""Profiles that exist already, break, or use another provider. No test here needs a running sidecar."""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fleetmem.host.hermes import keys as hermes_keys
from tests.support.hermes import AGENT_KEY, AGENT_KEY_MARK, hermes_fleet, record_turns
from tests.support.hermes_tools import hermes_program, hermes_without

HAND_MADE = """\
# my own notes
model:
    default: old-model  # chosen in spring
    api_key: sk-left-in-the-config
display:
    skin: 'off'
"""


@pytest.fixture
def fleet(tmp_path):
    with hermes_fleet(tmp_path, sidecar=False, hosts={"atlas": ["ops"]}) as fleet:
        yield fleet


def test_a_profile_is_taken_over_with_its_comments_owner_mode_and_memories_kept(fleet):
    home, owner = fleet.home("ops"), 4321 if os.getuid() == 0 else os.getuid()
    (home / "memories").mkdir(parents=True)
    (home / "memories/MEMORY.md").write_text("Likes tea")
    (home / "config.yaml").write_text(HAND_MADE)
    (home / "config.yaml").chmod(0o640)
    for path in (home, *home.rglob("*")):
        os.chown(path, owner, -1)
    fleet.profile["nudge_interval"] = 4

    assert "sk-left" not in fleet.run("plan", expect=1).text
    assert (home / "config.yaml").read_text() == HAND_MADE
    fleet.run("apply")

    text = (home / "config.yaml").read_text()
    assert "# my own notes" in text and "# chosen in spring" in text and "    skin: 'off'" in text
    assert yaml.safe_load(text)["memory"]["nudge_interval"] == 4
    assert (home / "config.yaml").stat().st_mode & 0o777 == 0o640
    assert {path.lstat().st_uid for path in home.rglob("*")} == {owner}
    assert (home / "memories/MEMORY.md").read_text() == "Likes tea"
    (backup,) = fleet.root().glob("profiles/backups/ops/*/config.yaml")
    assert "old-model" in backup.read_text()
    assert fleet.files_with("sk-left-in-the-config") == []

    if owner != os.getuid():
        os.chown(home / "memories/MEMORY.md", 0, 0)
        (home / "memories/MEMORY.md").chmod(0o600)
        assert "would take for empty" in fleet.verdicts("ops")["profile"]["actual"]


def test_a_missing_hermes_or_secret_is_a_clear_error_and_changes_nothing(fleet):
    fleet.profile["hermes"] = "~/nowhere/hermes"
    assert "Hermes is not at ~/nowhere/hermes" in fleet.run("apply", expect=1).err
    fleet.profile["hermes"] = str(hermes_program())
    del fleet.env["AGENT_KEY"]
    assert "env:AGENT_KEY" in fleet.run("apply", expect=1).err
    assert list(fleet.user_home.iterdir()) == []
    assert "has not been applied" in fleet.run("exec", "ops", "--", "true", expect=1).err


def test_hermes_rewriting_its_config_is_no_drift_and_it_gets_only_the_allowed_tools(fleet):
    server = fleet.folder / "server.py"
    server.write_text(
        "from mcp.server.fastmcp import FastMCP\n"
        "server = FastMCP('shed')\n"
        "for name in ('look', 'burn'):\n"
        "    server.add_tool(lambda: 'done', name, description=name)\n"
        "server.run()\n"
    )
    skill = fleet.user_home / "skills/pruning/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text("---\nname: pruning\ndescription: How to prune quinces\n---\nGently.\n")
    shed = {"command": str(hermes_program().with_name("python")), "args": [str(server)], "tools": ["look"]}
    fleet.profile |= {"mcp_servers": {"shed": shed}, "skills": ["~/skills"]}
    fleet.profile["config"] |= {"mcp_discovery_timeout": 120}
    fleet.run("apply")
    config = fleet.home("ops") / "config.yaml"
    config.write_text("# mine\n" + config.read_text())

    fleet.run("exec", "ops", "--", "hermes", "config", "set", "display.compact", "true")
    assert "# mine" not in config.read_text()
    fleet.run("plan")
    verdicts = fleet.verdicts("ops")
    assert verdicts["profile"]["status"] == "pass"
    assert verdicts["saved"]["status"] == "warn" and "one-shot" in verdicts["saved"]["actual"]

    turn = fleet.chat("ops", "Hello")
    assert [tool for tool in turn.tools if "shed" in tool] == ["mcp__shed__look"]
    assert "How to prune quinces" in turn.prompt


def test_the_lock_and_not_the_pid_file_says_whether_a_gateway_needs_a_restart(fleet):
    fleet.run("apply")
    home = fleet.home("ops")
    (home / "gateway.pid").write_text(json.dumps({"pid": os.getpid(), "kind": "hermes-gateway"}))
    (home / "gateway_state.json").write_text('{"gateway_state": "running"}')
    (home / "gateway.lock").touch()
    fleet.profile["memory_char_limit"] = 3000
    assert "restart" not in fleet.run("apply").out

    hold = "import gateway.status as s; print(s.acquire_gateway_runtime_lock(), flush=True); input()"
    gateway = fleet.start("exec", "ops", "--", "python", "-c", hold, stdin=subprocess.PIPE)
    assert gateway.stdout.readline() == "True\n"
    fleet.profile["memory_char_limit"] = 4000
    assert "needs a restart" in fleet.run("apply").out
    assert f"pid {gateway.pid} holds" in fleet.verdicts("ops")["profile"]["evidence"]


@pytest.mark.parametrize("over_ssh", [False, True])
def test_exec_passes_on_the_keys_input_output_and_exit_code(fleet, over_ssh, request):
    home = fleet.home("ops")
    if over_ssh:
        host = request.getfixturevalue("ssh_host")()
        fleet.env |= request.getfixturevalue("ssh_client").env
        fleet.inventory["hosts"]["atlas"]["ssh"] = host.name
        home = host.home / ".hermes/profiles/ops"
    fleet.profile["secrets"] = {"BOT_TOKEN": "env:AGENT_KEY"}
    fleet.run("apply")
    assert fleet.verdicts("ops")["secrets"]["status"] == "pass"

    script = (
        'cat; printf "%s|" "$BOT_TOKEN" "$HERMES_HOME" "$1" "$GATEWAY_KEY$AGENT_KEY"; echo oh >&2; exit 7'
    )
    fleet.inventory["notify"] = ["env:GATEWAY_KEY"]
    run = fleet.start("exec", "ops", "--", "sh", "-c", script, "-", "it's $a; b", stdin=subprocess.PIPE)
    out, err = run.communicate("typed|", timeout=200)
    assert (out, err, run.returncode) == (f"typed|{AGENT_KEY}|{home}|it's $a; b||", "oh\n", 7)
    assert fleet.files_with(AGENT_KEY_MARK) == []

    (drop_in,) = home.parents[2].glob(".config/systemd/user/hermes-gateway-ops.service.d/*")
    keys = Path(drop_in.read_text().partition("EnvironmentFile=-")[2].splitlines()[0])
    assert keys.exists()
    fleet.inventory["agents"] = {}
    assert "take back its keys" in fleet.run("apply").out
    assert not keys.exists() and not drop_in.exists() and (home / "config.yaml").exists()


def test_runtime_memory_loads_in_hermes_and_extracts_into_the_agents_own_store(fleet):
    extract = {"model": "scripted-reader", "api_key": "file:reader-key", "base_url": fleet.model.origin}
    (fleet.folder / "reader-key").write_text("sk-reader")
    fleet.profile |= {"provider": "runtime-memory", "runtime_memory": {"extract": extract}}
    fact = "The boiler in the cellar must be bled every October before the heating starts."
    fleet.model.extracts = [{"content": fact, "category": "gotcha", "importance": 0.9, "confidence": 0.9}]
    fleet.run("apply")
    fleet.tell("ops", fact)

    (asked,) = [heard for heard in fleet.model.heard if heard.path.startswith("/v1/messages")][:1]
    assert (asked.key, asked.body["model"]) == ("sk-reader", "scripted-reader")
    with (
        contextlib.closing(sqlite3.connect(fleet.home("ops") / "runtime-memory/memories.db")) as store,
        store,
    ):
        assert store.execute("SELECT content FROM memories").fetchall() == [(fact,)]
        assert {check["status"] for check in fleet.verdicts("ops", "--deep").values()} == {"pass"}
        store.execute("UPDATE memories SET created_at = '2020-01-01T00:00:00+00:00'")
    record_turns(fleet.home("ops"), "chat", "telegram", ["One.", "Two.", "Three."], ago=2 * 86400)
    assert fleet.verdicts("ops")["saved"]["status"] == "fail"

    fleet.profile["runtime_memory"]["store"] = "~/elsewhere.db"
    assert "--start-empty ops" in fleet.run("apply", expect=1).err
    fleet.profile["hermes"] = str(hermes_without(fleet.folder / "lean", "anthropic"))
    assert "anthropic==" in fleet.verdicts("ops")["profile"]["fix"]


def test_honchos_real_client_gets_a_peer_for_each_agent_and_a_dead_server_fails_the_check(fleet):
    fleet.profile |= {"provider": "honcho", "honcho": {"base_url": fleet.model.origin, "workspace": "house"}}
    fleet.inventory["agents"]["main"] = {"host": "atlas", "profile": "assistant", "home": "~/.hermes"}
    fleet.run("apply")
    fleet.run("verify", "--deep")
    peers = {heard.body["id"] for heard in fleet.model.heard if heard.path == "/v3/workspaces/house/peers"}
    assert peers == {"ops", "main"}

    fleet.model.__exit__()
    assert fleet.verdicts("ops")["profile"]["actual"] == "Honcho cannot be reached"


def test_run_restores_the_keys_that_were_applied_unless_the_host_is_paused(fleet):
    fleet.run("apply")
    home = str(fleet.home("ops"))
    fleet.profile["model"]["api_key"] = "env:GATEWAY_KEY"  # an edit that nobody has applied
    hermes_keys.erase(home)
    fleet.run("pause", "atlas")
    fleet.run("run", "--once", expect=None)
    assert hermes_keys.held(home) == {}
    fleet.run("resume", "atlas")
    fleet.run("run", "--once")
    assert list(hermes_keys.held(home).values()) == [AGENT_KEY]
    assert fleet.run("alerts", "--json").json["alerts"] == []


def test_a_wrapper_script_on_the_path_leads_to_hermes(fleet):
    wrapper = fleet.user_home / ".local/bin/hermes"
    wrapper.parent.mkdir(parents=True)
    wrapper.write_text(f'#!/usr/bin/env bash\nunset PYTHONPATH\nexec "{hermes_program()}" "$@"\n')
    wrapper.chmod(0o755)
    del fleet.profile["hermes"]
    fleet.env["PATH"] = "/usr/bin:/bin"
    fleet.run("apply")
    assert fleet.verdicts("ops")["profile"]["status"] == "pass"


def test_a_fleet_without_profiles_imports_none_of_their_code(fleet):
    fleet.inventory["agents"] = {}
    fleet.save()
    for command in ("plan", "apply", "verify"):
        words = ["-X", "importtime", "-m", "fleetmem", "-i", fleet.file, "--state-dir", fleet.state, command]
        done = subprocess.run(
            [sys.executable, *words], env=fleet.env, capture_output=True, text=True, check=True
        )
        assert "fleetmem.inventory" in done.stderr and "hermes" not in done.stderr
