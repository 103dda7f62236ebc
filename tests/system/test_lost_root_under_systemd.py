"""Hosts over real SSH, under real systemd, that lose their root or their whole machine."""

import pytest

from tests.support.real_fleet import make_environment, packages_of, real_fleet
from tests.support.s3 import is_level
from tests.support.waiting import wait_until


@pytest.mark.long
def test_a_host_whose_units_outlived_its_root_is_restored_and_its_runner_has_the_hosts_time_zone(tmp_path):
    with real_fleet(tmp_path) as fleet:
        box = fleet.add_box("atlas", ["ops"], binds={packages_of("2.0.6"): "/opt/hy"})
        fleet.inventory["hosts"]["atlas"]["python"] = make_environment(box, "/srv/hy", "/opt/hy", user="root")
        fleet.policies["backup"] = {"to": "copies"}
        box.run("echo TZ=NZST-12 >> /etc/environment", "root")
        fleet.run("apply")
        fleet.agent("ops").store("My city is Lisbon.")
        fleet.run("backup")

        box.run("rm -rf .local/share/fleetmem")
        wait_until(lambda: fleet.link().observe().service.state != "active", "the node's end")

        assert "fleetmem recover atlas" in fleet.run("apply", expect=1).err
        fleet.run("restore", "atlas", "--yes")
        assert "Lisbon" in fleet.agent("ops").recall("city")
        assert fleet.checks()["service"]["status"] == "pass"
        assert "TZ=NZST-12" in box.run(f"cat /proc/{fleet.report().runner_pid}/environ").stdout


@pytest.mark.long
def test_a_machine_that_is_gone_is_recovered_on_a_bare_one_at_another_address(tmp_path, s3):
    with real_fleet(tmp_path) as fleet:
        s3.give_to(fleet, encrypted=True)
        for name in ("spare", "atlas"):
            box = fleet.add_box(name, ["ops"], binds={packages_of("2.0.6"): "/opt/hy"})
            box.let_reach(fleet.inventory["replica"]["endpoint"])
            fleet.inventory["hosts"][name]["python"] = make_environment(
                box, "/srv/hy", "/opt/hy", user="root"
            )
        spare = fleet.inventory["hosts"].pop("spare")
        fleet.run("apply")
        fleet.agent("ops").store("My city is Lisbon.")
        before = fleet.agent("ops").memories()
        fleet.wait_for(is_level, "the replica to be level")

        fleet.boxes["atlas"].stop()
        fleet.inventory["hosts"]["atlas"], fleet.boxes["atlas"] = spare, fleet.boxes["spare"]
        assert "from its replica" in fleet.run("recover", "atlas", "--yes").err

        assert fleet.agent("ops").memories() == before and "Lisbon" in fleet.agent("ops").recall("city")
        fleet.wait_for(is_level, "the new machine's replica to be level")
        assert fleet.checks(expect=0)["replica"]["status"] == "pass"
        assert fleet.boxes["spare"].run("grep -rl 5ecret ~ || true").stdout == ""
