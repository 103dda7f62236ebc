"""`provider: fleetmem` in plan and apply, and the agent's token."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from fleetmem.host.hermes import provider
from fleetmem.inventory.problems import InvalidFilesError

OWN = "    provider: fleetmem\n"


def settings(desk):
    return json.loads((desk.home / "fleetmem.json").read_text())


def has_talked(desk):
    with closing(sqlite3.connect(desk.home / "state.db")) as database:
        database.executescript(
            "CREATE TABLE sessions (id, source, parent_session_id);"
            "CREATE TABLE messages (id, session_id, role, timestamp); INSERT INTO messages (id) VALUES (1)"
        )


def test_apply_copies_the_provider_and_names_the_agents_memory_once(desk):
    desk.more = OWN + "    recall_characters: 900\n"
    desk.apply()
    assert settings(desk) == {
        "version": 1,
        "url": "http://127.0.0.1:19527",
        "user_id": "sam-ops",
        "agent_id": "ops",
        "recall_characters": 900,
        "token_file": None,
    }
    assert yaml.safe_load((desk.home / "config.yaml").read_text())["memory"] == {"provider": "fleetmem"}
    for name in ("__init__.py", "plugin.yaml"):
        copy = desk.home / "plugins/fleetmem" / name
        assert copy.read_bytes() == Path(provider.__file__).with_name(name).read_bytes()
    assert (desk.faults(), desk.plan().changes) == ({}, [])


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("fleetmem.json", '"ops"', '"main"', "agent_id is main, not ops"),
        ("plugins/fleetmem/__init__.py", "import", "imp", "__init__.py differs"),
    ],
)
def test_drift_in_the_providers_files_fails_the_profile_until_apply(desk, name, old, new, said):
    desk.more = OWN
    desk.apply()
    file = desk.home / name
    file.write_text(file.read_text().replace(old, new))
    assert said in desk.faults()["profile"].actual
    desk.apply()
    assert desk.faults() == {}


def test_a_profile_that_has_talked_switches_both_ways_and_keeps_its_memory(desk):
    desk.apply()
    has_talked(desk)
    before = desk.see()
    for desk.more in (OWN, ""):
        desk.apply()
        after = desk.see()
        assert after.effective.namespace == before.effective.namespace == "sam-ops/ops at port 19527"
        assert after.applied.wired_at == before.applied.wired_at
        assert ("HY_MEMORY" in (desk.home / ".env").read_text()) == (desk.more != OWN)
        assert (desk.faults(), desk.plan().changes) == ({}, [])


def test_taking_over_the_plugins_profile_under_other_ids_is_refused(desk):
    desk.more = OWN
    desk.append("config.yaml", "memory: {provider: hy-memory}\n")
    desk.append(".env", "HY_MEMORY_USER_ID=sam\n")
    has_talked(desk)
    assert "its memories are in sam/hermes" in desk.plan().refusals[0]


def test_a_clone_on_the_other_provider_fails_isolation(desk):
    desk.more = OWN
    desk.apply()
    desk.append("../copy/config.yaml", "memory: {provider: hy-memory}\n")
    desk.append("../copy/.env", "HY_MEMORY_USER_ID=sam-ops\nHY_MEMORY_AGENT_ID=ops\n")
    assert "copy has the same memory" in desk.faults()["isolation"].actual


def test_the_token_is_in_one_file_of_the_runtime_folder_and_comes_back_after_a_reboot(desk):
    desk.more, desk.agent = OWN, ", token: env:TOKEN"
    desk.apply()
    file, token = Path(settings(desk)["token_file"]), desk.secrets["env:TOKEN"]
    holders = [path for path in desk.folder.rglob("*") if path.is_file() and token in path.read_text()]
    assert holders == [file] and file.parent.name == "runtime"
    assert (file.read_text(), file.stat().st_mode & 0o777) == (token, 0o600)
    file.unlink()
    assert desk.faults()["secrets"].actual == "it waits for the agent's token"
    desk.apply()
    assert (desk.faults(), file.read_text()) == ({}, token)


def test_a_new_token_changes_nothing_that_a_gateway_would_have_to_restart_for(desk):
    desk.more, desk.agent = OWN, ", token: env:TOKEN"
    desk.apply()
    changed_at = desk.see().changed_at
    desk.secrets["env:TOKEN"] = "a-second-token-0123456789"
    assert desk.plan().changes == ["update its token in the runtime folder"]
    desk.apply()
    file = Path(settings(desk)["token_file"])
    assert (file.read_text(), desk.see().changed_at) == ("a-second-token-0123456789", changed_at)
    desk.agent = ""
    desk.apply()
    assert settings(desk)["token_file"] is None and not file.exists()


def test_a_token_in_a_host_file_is_read_where_it_is(desk):
    desk.more, desk.agent = OWN, ", token: 'host-file:~/token'"
    desk.apply()
    assert settings(desk)["token_file"] == str(desk.folder / "token")


@pytest.mark.parametrize(
    ("agent", "more", "complaint"),
    [
        (", token: env:TOKEN", "", r":10: .*Set `provider: fleetmem` in the profile assistant"),
        ("", "    recall_characters: 900\n", ":14: .*only the provider fleetmem"),
        ("", OWN + "    write_turn_window: 2\n", ":15: .*only the provider hy-memory"),
    ],
)
def test_a_key_that_the_provider_cannot_honour_is_refused(desk, agent, more, complaint):
    desk.agent, desk.more = agent, more
    with pytest.raises(InvalidFilesError, match=complaint):
        desk.load()
