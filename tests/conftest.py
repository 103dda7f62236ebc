"""Every module in tests/support is a plugin, so its fixtures need no import."""

import pkgutil
from pathlib import Path

import pytest

pytest.register_assert_rewrite("tests.support")  # they import each other before pytest imports them

pytest_plugins = [
    f"tests.support.{module.name}"
    for module in pkgutil.iter_modules([str(Path(__file__).parent / "support")])
]
