import json
from pathlib import Path

from click.testing import CliRunner

from fleetmem.cli.main import main

EXAMPLE = Path(__file__).parents[3] / "inventory.yaml"


def fleetmem(inventory, *args):
    return CliRunner().invoke(main, ["-i", str(inventory), *args], catch_exceptions=False)


def test_the_example_is_a_valid_fleet_of_five_agents():
    result = fleetmem(EXAMPLE, "validate")
    assert (result.exit_code, result.output) == (0, f"{EXAMPLE} is valid: 3 hosts, 5 agents.\n")


def test_init_writes_an_inventory_that_is_valid(tmp_path):
    path = tmp_path / "fleet/inventory.yaml"
    assert fleetmem(path, "init").exit_code == 0
    report = json.loads(fleetmem(path, "validate", "--json").stdout)
    assert (report["ok"], report["hosts"], report["agents"]) == (True, ["here"], ["assistant"])
    assert "alerts are sent to nobody" in report["warnings"][0]


def test_init_never_overwrites_a_file_or_writes_through_a_link(tmp_path):
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "link").symlink_to("elsewhere")
    assert [fleetmem(tmp_path / name, "init").exit_code for name in ("mine", "link")] == [2, 2]
    assert (tmp_path / "mine").read_text() == "mine"
    assert not (tmp_path / "elsewhere").exists()


def test_validate_exits_2_with_each_problem_as_text_or_json(tmp_path):
    path = tmp_path / "inventory.yaml"
    path.write_text(EXAMPLE.read_text().replace("user: me ", "usr: me "))
    text, as_json = fleetmem(path, "validate"), fleetmem(path, "validate", "--json")
    assert (text.exit_code, text.stdout, as_json.exit_code) == (2, "", 2)
    assert text.stderr == f"{path}:4: usr: unknown key. Did you mean user?\n"
    assert json.loads(as_json.stdout)["problems"] == [
        {"file": str(path), "line": 4, "key": "usr", "message": "unknown key. Did you mean user?"}
    ]


def test_validate_warns_of_a_soul_that_is_not_there(tmp_path):
    path = tmp_path / "inventory.yaml"
    path.write_text(EXAMPLE.read_text().replace("memory_char_limit: 2200", "soul: absent.md"))
    result = fleetmem(path, "validate")
    assert result.exit_code == 0
    assert "profiles.assistant.soul: there is no file" in result.stderr
