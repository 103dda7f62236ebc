"""Folders, ids and arguments with awkward names, through real systemd, ssh and Hermes."""

import json
import shlex

import pytest

from tests.support.fleet import KEY
from tests.support.hermes import hermes_fleet
from tests.support.odd_input import NAME
from tests.support.real_fleet import make_environment, packages_of, real_fleet
from tests.support.waiting import wait_until

pytestmark = pytest.mark.long


@pytest.fixture
def boxed(tmp_path_factory):
    with real_fleet(tmp_path_factory.mktemp("odd-paths")) as fleet:
        binds = {packages_of(): "/opt/site", fleet.code: "/opt/fleetmem"}
        folders = {"root": f"~/-{NAME}", "data_dir": f"~/-bank {NAME}"}
        yield fleet, fleet.add_box("atlas", ["ops"], folders, binds=binds)


def test_a_bare_host_is_installed_under_odd_folders_and_its_snapshot_is_fetched(boxed):
    fleet, box = boxed
    fleet.run("apply")
    fleet.agent("ops").store("My city is Lisbon.")
    fleet.run("backup", f"--to=-{NAME}")
    fleet.run("verify")
    assert list((fleet.folder / f"-{NAME}").rglob("chroma.sqlite3"))
    assert box.path(f"/home/agent/-bank {NAME}/data/vector_db/chroma.sqlite3").exists()


def test_the_controllers_unit_takes_odd_folders_as_they_are(boxed):
    fleet, box = boxed
    python = make_environment(box, "/srv/controller", "/opt/fleetmem", "/opt/site", user="root")
    folder, keys = f"/home/agent/line\nbreak {NAME}", "/home/agent/keys 'a\" %n $x é"
    inventory, state = f"{folder}/inventory.yaml", f"{folder}/-state"
    hosts = {
        "atlas": {key: value for key, value in fleet.inventory["hosts"]["atlas"].items() if key != "ssh"}
    }
    box.run(
        f"mkdir {shlex.quote(folder)} && cat > {shlex.quote(inventory)}",
        input=json.dumps(fleet.inventory | {"hosts": hosts}),
    )
    box.run(f"cat > {shlex.quote(keys)}; chmod 644 keys*", input=f"GATEWAY_KEY={json.dumps(KEY)}\n")
    words = [python, "-I", "-m", "fleetmem", "-i", inventory, "--state-dir", state]
    install = shlex.join([*words, "service", "install", "--env-file", keys])

    box.run(box.run(install, check=False).stderr.partition("Run: ")[2])
    unit = box.run(install).stdout.split()[0]

    checked = box.run(f"systemd-analyze --user verify --recursive-errors=no .config/systemd/user/{unit}")
    pid = wait_until(lambda: fleet.main_pid(unit=unit), "the controller")
    assert checked.stderr == ""
    assert box.run(f"cat /proc/{pid}/cmdline").stdout.split("\0") == [*words, "run", ""]
    assert f"GATEWAY_KEY={KEY}" in box.run(f"cat /proc/{pid}/environ", "root").stdout.split("\0")


def test_hermes_remembers_from_an_odd_home_under_odd_ids(tmp_path):
    with hermes_fleet(tmp_path / NAME, hosts={"atlas": ["ops"]}) as fleet:
        ids = {"user_id": NAME, "agent_id": "-a 'b' #c=\\n"}
        fleet.inventory["agents"]["ops"] |= ids | {"home": f"~/-{NAME}"}
        fleet.run("apply")
        words = [NAME, "-n", "a\nb", "", "`id`"]
        assert fleet.run("exec", "ops", "--", "printf", "%s\\0", *words).out.split("\0") == [*words, ""]

        fleet.tell("ops", "My city is Lisbon.")

        assert wait_until(fleet.agent("ops").facts, "the write") == ["My city is Lisbon."]
        assert [name for name, check in fleet.verdicts("ops").items() if check["status"] == "fail"] == []
