from dataclasses import replace

from fleetmem.controller.profiles.agent_command import without_secrets
from fleetmem.inventory.load import load_inventory
from fleetmem.secrets.vault_access import AppRole, VaultAccess
from tests.released.files import RELEASES, unpack


def test_an_agent_inherits_no_variable_that_the_inventory_names_as_a_secret(tmp_path):
    unpack(RELEASES[0] / "typed", tmp_path)
    (tmp_path / "souls").mkdir()
    (tmp_path / "souls/assistant.md").write_text("Be brief.")
    vault = VaultAccess(approle=AppRole("env:ROLE", "env:ROLE_SECRET"))
    inventory = replace(load_inventory(tmp_path / "inventory.yaml"), vault=vault)
    secrets = (
        *("VAULT_TOKEN", "BAO_TOKEN", "ROLE", "ROLE_SECRET", "PAGER_URL", "DIGEST_PULSE"),
        *("AGENT_KEY", "NOTES_TOKEN", "BOT_TOKEN", "EXTRACT_KEY", "HONCHO_KEY"),
    )
    environment = dict.fromkeys((*secrets, "PATH", "EDITOR"), "x")

    assert without_secrets(environment, inventory) == {"PATH": "x", "EDITOR": "x"}
