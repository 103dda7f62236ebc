"""The controller over hosts on which it runs no node."""

from fleetmem.host.hermes import keys
from tests.support.hermes import AGENT_KEY, hermes_fleet
from tests.support.waiting import free_port


def firing(fleet):
    return [(a["name"], a["host"], a["agent"]) for a in fleet.run("run", "--once", "--json").json["alerts"]]


def test_a_real_profile_gets_its_keys_again_and_only_an_edit_by_hand_is_drift(tmp_path):
    with hermes_fleet(tmp_path, sidecar=False, hosts={"desk": ["ops"]}) as fleet:
        fleet.run("apply")
        fleet.profile["model"]["name"] = "not-yet-applied"
        keys.erase(str(fleet.home("ops")))  # as a reboot does
        assert firing(fleet) == []
        assert list(keys.held(str(fleet.home("ops"))).values()) == [AGENT_KEY]
        config = fleet.home("ops") / "config.yaml"
        config.write_text(config.read_text().replace("scripted-agent", "another-model"))
        assert firing(fleet) == [("drift", "desk", "ops")]


def test_a_provider_that_does_not_load_is_drift_until_an_apply_mends_it(tmp_path, recorder):
    with hermes_fleet(tmp_path, sidecar=False, hosts={"desk": ["ops"]}) as fleet:
        fleet.profile |= {
            "provider": "honcho",
            "honcho": {"base_url": recorder.url},
        }  # it answers, as no Honcho
        fleet.run("apply")
        assert fleet.verdicts("ops")["profile"]["status"] == "pass"
        assert firing(fleet) == [("drift", "desk", "ops")]
        loads = len(recorder.posts)
        assert firing(fleet) == [("drift", "desk", "ops")] and len(recorder.posts) == loads > 0
        fleet.profile["honcho"]["base_url"] = fleet.model.origin
        fleet.run("apply", "--start-empty", "ops")
        assert firing(fleet) == []


def test_an_unmanaged_sidecar_that_is_not_running_is_an_alert(make_fleet):
    fleet = make_fleet()
    fleet.inventory["hosts"]["atlas"] = {
        "managed": False,
        "port": free_port(),
        "data_dir": str(fleet.folder / "bank"),
    }
    assert firing(fleet) == [("sidecar_down", "atlas", None)]
    assert fleet.run("status", "--json").json["hosts"][0]["state"] == "unmanaged"
