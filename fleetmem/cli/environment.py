"""The variables that stand in for the options which come before any command."""

from pathlib import Path

from pydantic_settings import BaseSettings, SettingsConfigDict


class Environment(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FLEETMEM_", env_ignore_empty=True)

    inventory: Path | None = None
    state_dir: Path | None = None
