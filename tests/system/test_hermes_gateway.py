"""The unit that Hermes writes for its gateway, under a real systemd, gets its keys and waits for them."""

import subprocess
import sys
from pathlib import Path

from tests.support.hermes import AGENT_KEY, AGENT_KEY_MARK, hermes_fleet, offline
from tests.support.hermes_tools import hermes_program
from tests.support.waiting import wait_until

UNIT = "hermes-gateway-ops.service"
HOME = "/home/agent/.hermes/profiles/ops"


def unit_says(atlas, setting):
    return atlas.run(f"systemctl --user show --value -p {setting} {UNIT}").stdout.strip()


def key_of_the_gateway(atlas):
    """Hermes may rename its process over its environment, so a second drop-in notes what the unit is given."""
    wait_until(lambda: unit_says(atlas, "SubState") == "running", "the gateway to start")
    return atlas.run("cat /run/user/1000/given").stdout.removesuffix("\n")


def test_after_a_reboot_the_gateway_waits_for_its_keys_and_starts_when_they_arrive(box, ssh_client, tmp_path):
    environment, python = hermes_program().parents[1], Path(sys.base_prefix)
    binds = {folder: folder for folder in (environment, python) if folder != Path("/usr")}
    atlas = box("atlas", binds=binds)
    atlas.run("chmod o+x /root", user="root")  # the box's own, where a Python of root's is bound
    with hermes_fleet(tmp_path / "fleet", sidecar=False, hosts={"atlas": ["ops"]}) as fleet:
        fleet.env |= ssh_client.env
        fleet.inventory["hosts"]["atlas"] = {"ssh": "atlas", "sidecar": "none"}
        fleet.run("apply")
        variables = [f"{name}={value}" for name, value in offline("/tmp").items()]
        atlas.run(
            f"cat > .config/systemd/user/{UNIT}.d/test.conf",
            input=f"[Service]\nEnvironment={' '.join(variables)}\n"
            "ExecStartPost=/bin/sh -c 'printenv AUXILIARY_FLEETMEM_MODEL_API_KEY > %t/given'\n",
        )
        fleet.run("exec", "ops", "--", "env", *variables, "hermes", "gateway", "install")
        atlas.run(f"systemctl --user enable --now {UNIT}")
        assert key_of_the_gateway(atlas) == AGENT_KEY

        atlas.reboot(clean=False)
        wait_until(lambda: unit_says(atlas, "SubState") == "start-pre", "the gateway to wait")
        assert "waits for" in fleet.verdicts("ops")["secrets"]["actual"]
        assert unit_says(atlas, "MainPID") == "0"
        fleet.run("apply")
        assert key_of_the_gateway(atlas) == AGENT_KEY
        locks = f"grep $(stat -c :%i {HOME}/gateway.lock) /proc/locks"
        wait_until(lambda: atlas.run(locks, check=False, input="").returncode == 0, "Hermes's lock", 300)
        assert fleet.verdicts("ops")["profile"]["status"] == "pass"

        atlas.run("umask 077; cat > /dev/shm/model-key", input='from \\ the "host" $x\n')
        fleet.profile["model"]["api_key"] = "host-file:/dev/shm/model-key"
        assert f"systemctl --user restart {UNIT}" in fleet.run("apply").out
        atlas.run(f"rm -r /run/user/1000/fleetmem-1000; systemctl --user restart {UNIT}")
        assert key_of_the_gateway(atlas) == 'from \\ the "host" $x'
        assert fleet.verdicts("ops")["secrets"]["status"] == "pass"

        atlas.run(f"echo Nice=5 >> .config/systemd/user/{UNIT}.d/fleetmem.conf")
        assert "drop-in" in fleet.verdicts("ops")["secrets"]["actual"]
        assert (
            subprocess.run(["grep", "-rlsF", "-D", "skip", AGENT_KEY_MARK, atlas.folder / "disk"]).returncode
            == 1
        )

        atlas.run(
            f"cat >> .config/systemd/user/{UNIT}.d/test.conf",
            input="Type=simple\nExecStartPost=\nExecStart=\nExecStart=/bin/false\nRestartSec=1\n",
        )
        fleet.run("apply")
        atlas.run(f"systemctl --user daemon-reload; systemctl --user restart {UNIT}")
        wait_until(lambda: int(unit_says(atlas, "NRestarts")) >= 3, "systemd to restart the gateway")
        profile = fleet.verdicts("ops")["profile"]
        assert profile["status"] == "warn" and "keeps restarting" in profile["actual"]
