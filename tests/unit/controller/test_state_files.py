import pytest

from fleetmem.controller.state.placements import Placement, Placements
from fleetmem.errors import FleetmemError
from fleetmem.inventory.load import load_inventory
from tests.released.files import RELEASES


def test_a_state_file_that_cannot_be_read_or_written_is_named_in_a_sentence(tmp_path):
    (tmp_path / "placements.json").mkdir()
    with pytest.raises(FleetmemError, match=r"cannot read .*placements\.json: Is a directory"):
        Placements(tmp_path).read()

    (tmp_path / "file").touch()
    spec = load_inventory(RELEASES[-1] / "typed/inventory.yaml").hosts["pi"].spec
    with pytest.raises(FleetmemError, match=r"cannot write .*placements\.json: Not a directory"):
        Placements(tmp_path / "file/state").record(Placement(ssh=None, root="/srv", spec=spec))
