"""The fleet that an operation acts on."""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from fleetmem.controller.fleet import Fleet
from fleetmem.daemon.state.history import StoredHistory
from fleetmem.errors import FleetmemError
from fleetmem.inventory.load import load_inventory
from fleetmem.inventory.model import Inventory

T = TypeVar("T")


class OpenFleet(Fleet):
    """A fleet, with the folder in which the controller keeps its state."""

    def __init__(self, inventory: Inventory, state_folder: Path) -> None:
        super().__init__(inventory, StoredHistory(state_folder))
        self.state_folder = state_folder


def open_fleet(inventory_file: Path, state_folder: Path) -> OpenFleet:
    return OpenFleet(load_inventory(inventory_file), state_folder)


def errors_in(results: Mapping[str, object]) -> dict[str, FleetmemError]:
    return {host: result for host, result in results.items() if isinstance(result, FleetmemError)}


def successes_in(results: Mapping[str, T | FleetmemError]) -> dict[str, T]:
    return {host: result for host, result in results.items() if not isinstance(result, FleetmemError)}
