import sqlite3
from contextlib import closing

import pytest
import yaml

from fleetmem.hermes.formats import ABSENT, UnusableFileError, edited, parse
from fleetmem.host.call import HostError
from fleetmem.inventory.problems import InvalidFilesError

VARIABLE = "AUXILIARY_FLEETMEM_MODEL_API_KEY"


def test_an_applied_profile_passes_in_any_layout_and_needs_no_second_change(desk):
    assert desk.faults()["profile"].actual == "no profile"
    desk.apply()
    config = desk.home / "config.yaml"
    config.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()), default_flow_style=True))
    assert desk.faults() == {}
    assert desk.plan().changes == []


@pytest.mark.parametrize(
    ("file", "line"), [(".env", f"export {VARIABLE}=stale-value-1\n"), ("config.yaml", None)]
)
def test_a_key_in_a_file_fails_secrets_without_being_shown_and_apply_takes_it_off_the_disk(desk, file, line):
    desk.apply()
    path = desk.home / file
    path.write_text(
        path.read_text() + line if line else path.read_text().replace(f"${{{VARIABLE}}}", "stale-value-1")
    )
    faults = desk.faults()
    assert list(faults) == ["secrets"] and faults["secrets"].status == "fail"
    assert "stale-value" not in repr((faults, desk.plan()))
    desk.apply()
    assert desk.faults() == {}
    assert not [
        path for path in desk.folder.rglob("*") if path.is_file() and "stale-value" in path.read_text()
    ]


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("../../config.yaml", "gateway: {multiplex_profiles: true}\n"),
        ("../../.env", "GATEWAY_MULTIPLEX_PROFILES=on\n"),
        ("config.yaml", "multiplex_profiles: yes\n"),
    ],
)
def test_a_gateway_that_multiplexes_fails_isolation_and_says_why(desk, file, line):
    desk.apply()
    desk.append(file, line)
    assert "the first profile to speak" in desk.faults()["isolation"].evidence


def test_the_managed_overlay_wins_and_is_not_fleetmems_to_change(desk):
    desk.apply()
    desk.append(".env", f"HERMES_MANAGED_DIR={desk.home}/managed\n")
    desk.append("managed/.env", "HY_MEMORY_AGENT_ID=other\n")
    assert "HY_MEMORY_AGENT_ID is other, not ops" in desk.faults()["profile"].actual
    assert "managed/.env" in desk.plan().refusals[0]


def test_a_broken_config_is_reported_by_line_and_never_overwritten(desk):
    desk.append("config.yaml", "a: 1\nkey: [sk-secret\n")
    assert "cannot be parsed" in desk.faults()["profile"].evidence
    assert "sk-secret" not in repr((desk.faults(), desk.plan().refusals))
    assert desk.plan().refusals and not desk.plan().edits


def test_a_file_that_hermes_wrote_since_the_plan_is_left_alone(desk):
    plan = desk.plan()
    desk.append("config.yaml", "mine: 1\n")
    with pytest.raises(HostError, match="changed while"):
        desk.apply(plan)
    assert [path.name for path in desk.home.iterdir()] == ["config.yaml"]


def test_taking_over_a_profile_that_talked_under_other_ids_is_refused(desk):
    desk.append("config.yaml", "memory: {provider: hy-memory}\n")
    desk.append(".env", "HY_MEMORY_USER_ID=sam\n")
    assert not desk.plan().refusals
    with closing(sqlite3.connect(desk.home / "state.db")) as database:
        database.executescript(
            "CREATE TABLE sessions (id, source, parent_session_id);"
            "CREATE TABLE messages (id, session_id, role, timestamp); INSERT INTO messages (id) VALUES (1)"
        )
    assert "its memories are in sam/hermes" in desk.plan().refusals[0]
    assert not desk.plan(start_empty=True).refusals


def test_keys_that_leave_the_inventory_leave_the_profile_and_the_users_own_stay(desk):
    desk.append("config.yaml", "mcp_servers:\n  mine: {command: x}\n")
    desk.more = "    mcp_servers: {git: {command: git-mcp, tools: [log], secrets: {TOKEN: env:KEY}}}\n"
    desk.apply()
    desk.more = "    skills: [~/gone]\n"
    desk.apply()
    assert yaml.safe_load((desk.home / "config.yaml").read_text())["mcp_servers"] == {
        "mine": {"command": "x"}
    }
    assert desk.faults()["profile"].actual == "the skill folder ~/gone is missing"


def test_free_config_reaches_hermes_with_the_types_that_the_user_meant(desk):
    desk.more = (
        "    config:\n      a: {n: 30, quoted: '30', b: off, word: 'off', at: 3:00, list: [1.5, '2']}\n"
    )
    desk.apply()
    found = yaml.safe_load((desk.home / "config.yaml").read_text())["a"]
    assert found == {"n": 30, "quoted": "30", "b": False, "word": "off", "at": "3:00", "list": [1.5, "2"]}


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("config: {memory: {provider: x}}", "use the profile's provider"),
        ("config: {tts: {api_key: abc}}", "would reach the disk"),
        ("config: {agent.max_turns: 3}", "no dotted keys"),
        ("mcp_servers: {a: {args: [x]}}", "either a command or a url"),
        ("mcp_servers: {a: {command: x, env: {GIT_TOKEN: abc}}}", "Move it to secrets"),
        ("honcho: {base_url: 'http://honcho.example'}", "only the provider honcho"),
    ],
)
def test_a_bad_key_is_refused_with_its_line(desk, line, complaint):
    desk.more = f"    {line}\n"
    with pytest.raises(InvalidFilesError, match=f":14: .*{complaint}"):
        desk.load()


@pytest.mark.parametrize(
    "text", ["", "# a comment\n", "\ufeffa: 1\r\n# a comment\r\n", "s:\n  dirs:\n  - x\n# a comment\nz: 1\n"]
)
def test_editing_yaml_keeps_its_comments(text):
    result = edited("config.yaml", text, {("s", "dirs"): ["/y"]})
    assert parse("config.yaml", result)["s"] == {"dirs": ["/y"]}
    assert result.count("# a comment") == text.count("# a comment")


def test_an_edit_that_an_anchor_would_spread_is_refused():
    with pytest.raises(UnusableFileError, match="anchor"):
        edited("config.yaml", "model: &m {default: a}\nfallback: *m\n", {("model", "default"): "b"})


def test_editing_a_dotenv_keeps_other_lines_and_leaves_one_of_each_owned_key():
    text = "# top\nA=1 # why\n\nB='two\nlines'\nA=2\nGONE=x\nC=3"
    result = edited(".env", text, {("A",): 'a "b" #c', ("GONE",): ABSENT, ("D",): "4"})
    assert result == '# top\nA="a \\"b\\" #c" # why\n\nB=\'two\nlines\'\nC=3\nD=4\n'


@pytest.mark.parametrize("written", [".5", "+1", "1_000", "1.5e-3", "1.", "-2", "0.25", "1e3"])
def test_a_number_under_config_is_what_hermes_would_read(desk, written):
    desk.more = f"    config: {{agent: {{k: {written}}}}}\n"
    assert desk.load().profiles["assistant"].config["agent"]["k"] == yaml.safe_load(written)


def test_a_proxy_that_would_get_the_conversations_fails_the_profile(desk):
    desk.apply()
    desk.append(".env", "HTTP_PROXY=http://proxy.example:3128\nNO_PROXY=localhost\n")
    assert "proxy" in desk.faults()["profile"].actual
    desk.append(".env", "no_proxy=localhost,127.0.0.1\n")
    assert desk.faults() == {}
