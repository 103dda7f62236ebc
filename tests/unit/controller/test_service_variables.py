from fleetmem.controller.own_unit import needed_variables
from fleetmem.inventory.load import load_inventory
from tests.released.files import RELEASES, unpack


def test_a_service_needs_the_variables_of_profiles_and_heartbeats_as_well(tmp_path):
    unpack(RELEASES[0] / "typed", tmp_path)
    (tmp_path / "souls").mkdir()
    (tmp_path / "souls/assistant.md").write_text("Be brief.")

    assert needed_variables(load_inventory(tmp_path / "inventory.yaml")) == {
        *("PAGER_URL", "DIGEST_PULSE", "AGENT_KEY", "NOTES_TOKEN", "BOT_TOKEN", "EXTRACT_KEY", "HONCHO_KEY")
    }
