"""Finds the unit files that ship with fleetmem."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the folder inside the package; a checkout keeps it beside the package.
UNITS = _PACKAGE / "units" if (_PACKAGE / "units").is_dir() else _PACKAGE.parent / "units"
