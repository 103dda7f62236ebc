import pytest

from fleetmem.errors import CouldNotTellError, ExitCode, FleetmemError
from fleetmem.operations import init, move
from fleetmem.operations.fleet import open_fleet
from fleetmem.secrets.reference import SecretMissingError


@pytest.mark.parametrize(
    ("error", "exit_code"),
    [
        (SecretMissingError({"env:GATEWAY_KEY": "it is not set"}), ExitCode.FAILED),
        (CouldNotTellError("Vault is sealed"), ExitCode.UNKNOWN),
    ],
)
def test_a_host_that_cannot_be_made_ready_stops_the_move_with_its_own_error(
    tmp_path, monkeypatch, error, exit_code
):
    init.run(tmp_path / "inventory.yaml")
    fleet = open_fleet(tmp_path / "inventory.yaml", tmp_path / "state")
    monkeypatch.setattr(fleet, "nodes", lambda *_: [])  # so that no host is asked
    monkeypatch.setattr(move, "apply_sidecars", lambda *_: {"atlas": error})

    with pytest.raises(FleetmemError) as raised:
        move.run(fleet, [], [], lambda _: None)

    assert str(raised.value) == f"atlas: {error}\nNo agent was moved."
    assert raised.value.exit_code is exit_code
