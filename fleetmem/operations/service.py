"""Run the controller as a systemd service."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fleetmem.controller.install.own_unit import unit_name, unit_text
from fleetmem.controller.transport.base import LocalTransport, remote
from fleetmem.daemon.state.folder import controller_is_running
from fleetmem.errors import FleetmemError
from fleetmem.host.call import HostError
from fleetmem.host.node.launch import require_systemd
from fleetmem.host.system.systemd import Systemd
from fleetmem.inventory.load import load_inventory
from fleetmem.operations.events import Listener, progress_to


@dataclass(frozen=True)
class PlannedService:
    unit: str
    text: str
    state_folder: Path


def plan(inventory_file: Path, state_folder: Path, env_file: Path | None = None) -> PlannedService:
    inventory, state_folder = load_inventory(inventory_file), state_folder.absolute()
    text = unit_text(inventory, state_folder, env_file, system=Systemd().is_system)
    return PlannedService(unit_name(inventory_file), text, state_folder)


def install(planned: PlannedService, listener: Listener) -> str:
    """Writes the unit, enables it, and starts or restarts it. Returns the command that shows its log."""
    remote(LocalTransport(), require_systemd, 0, progress_to(listener))()
    systemd, unit = Systemd(), planned.unit
    logs = systemd.spelled("journalctl", "-u", unit)
    with _explained(f"\nSee: {logs}"):
        if (
            controller_is_running(planned.state_folder)
            and systemd.show([unit], "MainPID")[0]["MainPID"] == "0"
        ):
            raise FleetmemError("A controller that was started by hand is running. Stop it first.")
        systemd.write(unit, planned.text)
        systemd.control("enable", unit)
        systemd.control("restart", unit)
    return logs


def remove(inventory_file: Path) -> str | None:
    """Returns the unit that was removed, if there was one."""
    systemd, unit = Systemd(), unit_name(inventory_file)
    if systemd.text_of(unit) is None:
        return None
    with _explained():
        systemd.remove(unit)
    return unit


@contextmanager
def _explained(hint: str = "") -> Iterator[None]:
    try:
        yield
    except (HostError, OSError) as error:
        raise FleetmemError(f"{error}{hint}") from error
