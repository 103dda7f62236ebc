"""The options that come before any command, with their fallbacks in the environment."""

import hashlib
from pathlib import Path

import click
import platformdirs
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FLEETMEM_", env_ignore_empty=True)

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
        fleet = hashlib.sha256(bytes(self.inventory_file.resolve())).hexdigest()[:12]
        return platformdirs.user_state_path("fleetmem") / fleet


def current_settings() -> Settings:
    given = click.get_current_context().find_root().params
    return Settings(**{name: value for name, value in given.items() if value is not None})
