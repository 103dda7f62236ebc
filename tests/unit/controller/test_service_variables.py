import os
from dataclasses import replace

import pytest

from fleetmem.controller.install.own_unit import needed_variables, unit_text
from fleetmem.errors import BadInputError
from fleetmem.inventory.load import load_inventory
from fleetmem.secrets.vault_access import VaultAccess
from tests.released.files import RELEASES, unpack


def test_a_service_needs_the_variables_of_profiles_and_heartbeats_as_well(tmp_path):
    unpack(RELEASES[0] / "typed", tmp_path)
    (tmp_path / "souls").mkdir()
    (tmp_path / "souls/assistant.md").write_text("Be brief.")

    assert needed_variables(load_inventory(tmp_path / "inventory.yaml")) == {
        *("PAGER_URL", "DIGEST_PULSE", "AGENT_KEY", "NOTES_TOKEN", "BOT_TOKEN", "EXTRACT_KEY", "HONCHO_KEY")
    }


@pytest.fixture
def unit(tmp_path, monkeypatch):
    """The controller's unit for an inventory whose key is in Vault, from a shell with just these variables."""
    unpack(RELEASES[0] / "typed", tmp_path)
    (tmp_path / "souls").mkdir()
    (tmp_path / "souls/assistant.md").write_text("Be brief.")
    inventory, env_file = load_inventory(tmp_path / "inventory.yaml"), tmp_path / "env"
    needed = needed_variables(inventory)
    inventory = replace(inventory, vault=VaultAccess(), notify=("vault:secret/alerts#url",))
    env_file.touch(mode=0o600)

    def text(in_file=("BAO_TOKEN",), **shell):
        monkeypatch.setattr(os, "environ", {"HOME": str(tmp_path), "BAO_ADDR": "https://bao.test", **shell})
        env_file.write_text("".join(f"{name}=x\n" for name in (*needed, *in_file)))
        return unit_text(inventory, tmp_path, env_file, system=False)

    return text


def test_the_unit_keeps_the_shells_proxies_authorities_and_openbao_settings(unit):
    text = unit(https_proxy="http://proxy.test:3128", NO_PROXY="nas", REQUESTS_CA_BUNDLE="ca.pem")

    for kept in ("https_proxy=http://proxy.test:3128", "NO_PROXY=nas", "BAO_ADDR=https://bao.test"):
        assert f'"{kept}"' in text
    assert f"REQUESTS_CA_BUNDLE={os.getcwd()}/ca.pem" in text


def test_a_proxy_with_a_password_must_come_from_the_private_file(unit):
    proxy = {"HTTPS_PROXY": "http://sam:hunter2@proxy.test"}

    with pytest.raises(BadInputError, match="needs HTTPS_PROXY") as refusal:
        unit(**proxy)

    assert "hunter2" not in str(refusal.value) + unit(["BAO_TOKEN", "HTTPS_PROXY"], **proxy)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_of_variables_that_systemd_would_misread_is_refused_with_the_cause(tmp_path, encoding):
    unpack(RELEASES[0] / "typed", tmp_path)
    (env_file := tmp_path / "env").write_text("AGENT_KEY=x\n", encoding)
    env_file.chmod(0o600)
    with pytest.raises(BadInputError, match="byte order mark"):
        unit_text(load_inventory(tmp_path / "inventory.yaml"), tmp_path, env_file, system=False)
