import io

import pytest

from fleetmem.cli.erasure import read_text
from fleetmem.hermes.wanted import wanted_profiles
from fleetmem.host.system.secrets import read_secret
from fleetmem.inventory.load import load_inventory
from tests.released.files import RELEASES, unpack


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_text_to_erase_a_hosts_secret_and_a_soul_are_read_however_they_were_saved(tmp_path, encoding):
    unpack(RELEASES[0] / "typed", tmp_path)
    (file := tmp_path / "souls/assistant.md").parent.mkdir()
    file.write_bytes("Sé breve.\r\n".encode(encoding))
    inventory = load_inventory(tmp_path / "inventory.yaml")
    profiles = (spec for host in inventory.hosts.values() for spec in wanted_profiles(inventory, host))

    assert {spec.files["SOUL.md"] for spec in profiles if "SOUL.md" in spec.files} == {"Sé breve.\n"}
    assert read_text(io.BytesIO(file.read_bytes())) == read_secret(str(file)) == "Sé breve."
