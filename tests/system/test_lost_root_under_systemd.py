"""A root that is lost leaves its units behind. They are the host's own, and in nobody's way."""

import pytest

from tests.support.real_fleet import make_environment, packages_of, real_fleet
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
