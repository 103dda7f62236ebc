import pytest

from fleetmem.errors import FleetmemError
from fleetmem.inventory.starter import starter_inventory
from fleetmem.operations import bench
from fleetmem.operations.fleet import open_fleet


def test_with_no_file_of_conversations_the_hosts_journal_is_asked(tmp_path):
    inventory = starter_inventory("kim").replace("supervisor: systemd", f"root: {tmp_path}/root")
    (tmp_path / "inventory.yaml").write_text(inventory)
    with pytest.raises(FleetmemError, match="there is no journal at"):
        bench.plan(open_fleet(tmp_path / "inventory.yaml", tmp_path / "state"), None, samples=5)
