"""Finds the data folders that ship with fleetmem."""

from pathlib import Path
from typing import Literal


def packaged_folder(name: Literal["policies", "units"]) -> Path:
    """A wheel carries the folder inside the package; a checkout keeps it beside the package."""
    package = Path(__file__).parent
    return package / name if (package / name).is_dir() else package.parent / name
