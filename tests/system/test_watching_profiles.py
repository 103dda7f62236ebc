"""The controller over hosts on which it runs no node."""

from tests.support.hermes import hermes_fleet
from tests.support.waiting import free_port


def firing(fleet):
    return [(a["name"], a["host"], a["agent"]) for a in fleet.run("run", "--once", "--json").json["alerts"]]


def test_a_hand_edit_of_a_real_profile_is_drift_and_an_edit_of_the_inventory_is_not(tmp_path):
    with hermes_fleet(tmp_path, sidecar=False, hosts={"desk": ["ops"]}) as fleet:
        fleet.run("apply")
        fleet.profile["model"]["name"] = "not-yet-applied"
        assert firing(fleet) == []
        config = fleet.home("ops") / "config.yaml"
        config.write_text(config.read_text().replace("scripted-agent", "another-model"))
        assert firing(fleet) == [("drift", "desk", "ops")]


def test_an_unmanaged_sidecar_that_is_not_running_is_an_alert(make_fleet):
    fleet = make_fleet()
    fleet.inventory["hosts"]["atlas"] = {
        "managed": False,
        "port": free_port(),
        "data_dir": str(fleet.folder / "bank"),
    }
    assert firing(fleet) == [("sidecar_down", "atlas", None)]
    assert fleet.run("status", "--json").json["hosts"][0]["state"] == "unmanaged"
