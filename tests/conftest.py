"""Every module in tests/support is a plugin, so its fixtures need no import."""

import pkgutil
from pathlib import Path

pytest_plugins = [
    f"tests.support.{module.name}"
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "support")])
]
