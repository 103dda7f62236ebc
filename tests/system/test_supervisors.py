"""The other ways to run a node: as root, on the controller's own machine, and over SSH without systemd."""

import json

import pytest

from tests.support.fleet import KEY, KEY_MARK
from tests.support.real_fleet import make_environment, packages_of, real_fleet
from tests.support.sshd import LightHost
from tests.support.waiting import free_port, wait_until

ODD_ROOT = "/srv/a b%n$HOME'\"\\x;"


@pytest.fixture
def boxed(tmp_path_factory):
    """One box without linger, in which Hy-Memory and the controller's packages are already installed."""
    with real_fleet(tmp_path_factory.mktemp("supervisors")) as fleet:
        binds = {packages_of("2.0.6"): "/opt/hy", packages_of(): "/opt/site", fleet.code: "/opt/fleetmem"}
        box = fleet.add_box("atlas", ["ops"], linger=False, binds=binds)
        fleet.inventory["hosts"]["atlas"]["python"] = make_environment(box, "/srv/hy", "/opt/hy", user="root")
        make_environment(box, "/srv/controller", "/opt/fleetmem", "/opt/site", user="root")
        yield fleet, box


def test_a_user_who_cannot_linger_is_told_the_fix_and_nothing_is_installed(boxed):
    fleet, box = boxed
    assert "sudo loginctl enable-linger agent" in fleet.run("apply", expect=1).err
    assert not box.path("/home/agent/.local").exists()


def test_the_unit_that_holds_the_port_is_named_with_the_command_that_stops_it(boxed):
    fleet, box = boxed
    host = fleet.inventory["hosts"]["atlas"]
    host["ssh"] = box.root_target
    unit = f"[Service]\nExecStart=python3 -m http.server -b 127.0.0.1 {host['port']}\n"
    box.run("cat > /etc/systemd/system/old.service && systemctl start old", "root", input=unit)
    wait_until(lambda: fleet.save() or fleet.link().observe().port_holder, "the old unit to listen")
    refusal = fleet.run("plan", "--json", expect=1).json["hosts"][0]["refusals"][0]
    assert "kept running by the unit old.service" in refusal
    box.run(refusal.splitlines()[-1], "root")
    assert fleet.run("plan", "--json", expect=1).json["hosts"][0]["refusals"] == []


@pytest.mark.long
def test_root_gets_system_units_whatever_the_root_folder_is_called(boxed):
    fleet, box = boxed
    fleet.inventory["hosts"]["atlas"] |= {"ssh": box.root_target, "root": ODD_ROOT}
    fleet.run("apply")
    assert "a system unit" in fleet.checks(expect=0)["service"]["evidence"]
    checked = box.run(
        "systemd-analyze verify --recursive-errors=no /etc/systemd/system/fleetmem-node-*", "root"
    )
    assert checked.stderr == ""
    fleet.agent("ops").store("My city is Lisbon.")

    unit = fleet.link().observe().service.unit
    box.cut_ssh()
    wait_until(lambda: not box.path("/run/user/0").exists(), "root's runtime folder to go with its login")
    box.run(f"systemctl kill --signal=KILL {unit}", "root")
    wait_until(box.path(f"{ODD_ROOT}/run/crashes").exists, "the crash to be noted")
    assert "Lisbon" in fleet.agent("ops").recall("city")
    box.restore_ssh()

    fleet.inventory["hosts"]["atlas"]["port"] = free_port()
    fleet.run("apply")
    assert fleet.health() == 200

    fleet.inventory["hosts"]["atlas"]["supervisor"] = "process"
    fleet.run("apply")
    assert box.run("find /etc/systemd/system -name 'fleetmem*'", "root").stdout == ""
    assert "Lisbon" in fleet.agent("ops").recall("city")
    fleet.run("down")


def test_a_controller_runs_its_own_machine_and_itself_under_systemd_with_no_runtime_dir_set(boxed):
    fleet, box = boxed
    box.run("loginctl enable-linger agent", "root")
    wait_until(box.path("/run/user/1000/systemd/private").exists, "the user's manager")
    host = {key: fleet.inventory["hosts"]["atlas"][key] for key in ("port", "python")}
    box.run("cat > inventory.yaml", input=json.dumps(fleet.inventory | {"hosts": {"atlas": host}}))

    def run(arguments, expect=0):
        command = (
            f"unset XDG_RUNTIME_DIR; GATEWAY_KEY=$(cat) /srv/controller/bin/python -m fleetmem {arguments}"
        )
        done = box.run(command, input=KEY, check=False)
        assert done.returncode == expect, done.stdout + done.stderr
        return done.stdout + done.stderr

    assert "no controller is running" in run("apply")
    assert "needs GATEWAY_KEY" in run("service install", expect=2)
    escaped = KEY.replace("\\", "\\\\").replace('"', '\\"')
    box.run("umask 077; cat > keys", input=f'GATEWAY_KEY="{escaped}"\n')
    run("service install --env-file keys")
    units = ".config/systemd/user/fleetmem-controller-*"
    assert box.run(f"systemd-analyze --user verify --recursive-errors=no {units}").stderr == ""
    assert KEY_MARK not in box.run(f"cat {units}").stdout
    assert "no controller is running" not in run("apply")

    box.reboot()
    wait_until(box.path("/run/user/1000/systemd/private").exists, "the user's manager")
    wait_until(fleet.main_pid, "the node to start")
    fleet.agent("ops").store("My instrument is the cello.")
    run("verify")
    run("service remove")
    assert "no controller is running" in run("apply")


@pytest.mark.long
def test_a_host_installs_from_its_own_index_and_a_node_of_another_protocol_is_replaced(tmp_path):
    with real_fleet(tmp_path) as fleet:
        settings = " ".join(f"{n}={v}" for n, v in fleet.env.items() if n.startswith(("UV_", "SSL_CERT_")))
        host = LightHost(fleet.ssh, "atlas", variables=settings).start()
        try:
            fleet.add_host("atlas", ["ops"], "2.0.6")
            fleet.inventory["hosts"]["atlas"]["ssh"] = "atlas"
            del fleet.inventory["hosts"]["atlas"]["python"]
            protocol = fleet.code / "fleetmem/protocol/requests.py"
            sound = protocol.read_text()
            protocol.write_text(sound.replace("\nPROTOCOL_VERSION = ", "\nPROTOCOL_VERSION = -"))
            said = fleet.run("apply").err
            assert "installing Hy-Memory 2.0.6" in said and "controller supplies" not in said
            fleet.agent("ops").store("My city is Lisbon.")

            protocol.write_text(sound)
            assert "speaks protocol" in fleet.checks(expect=3)["sidecar"]["evidence"]
            fleet.run("apply")
            fleet.run("verify")
            assert "Lisbon" in fleet.agent("ops").recall("city")
        finally:
            host.stop()
