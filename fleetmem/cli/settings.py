"""The options that come before any command, with their fallbacks in the environment, and what they name."""

import hashlib
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from fleetmem.inventory.model import Inventory
    from fleetmem.operations.fleet import OpenFleet

_STATE_BESIDE = "fleetmem-state"  # the state folder, if it exists beside the inventory


@dataclass(frozen=True)
class Settings:
    inventory: Path = Path("inventory.yaml")
    state_dir: Path | None = None

    @property
    def inventory_file(self) -> Path:
        return self.inventory.expanduser()

    @property
    def state_folder(self) -> Path:
        """By default each inventory has its own, so that two fleets never share alerts or schedules."""
        if self.state_dir is not None:
            return self.state_dir.expanduser()
        if os.path.isdir(beside := self.inventory_file.resolve().parent / _STATE_BESIDE):
            return beside
        import platformdirs

        fleet = hashlib.sha256(bytes(self.inventory_file.resolve())).hexdigest()[:12]
        return platformdirs.user_state_path("fleetmem") / fleet


def current_settings() -> Settings:
    options = click.get_current_context().find_root().params
    names = [field.name for field in fields(Settings)]
    given = {name: Path(options[name]) for name in names if options.get(name) is not None}
    fallbacks = {f"fleetmem_{name}" for name in names if name not in given}
    if fallbacks & {variable.lower() for variable in os.environ}:
        from fleetmem.cli.environment import Environment  # pydantic-settings is slow to import

        given = Environment().model_dump(exclude_none=True) | given
    return Settings(**given)


def current_inventory() -> "Inventory":
    from fleetmem.inventory.load import load_inventory

    return load_inventory(current_settings().inventory_file)


def load_fleet() -> "OpenFleet":
    from fleetmem.operations.fleet import open_fleet

    settings = current_settings()
    return open_fleet(settings.inventory_file, settings.state_folder)
