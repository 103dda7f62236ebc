import os
from pathlib import Path

import pytest

from fleetmem.cli.main import main
from fleetmem.cli.options import Settings, current_settings


@pytest.mark.parametrize(
    ("options", "variables", "expected"),
    [
        ({}, {}, Settings(Path("inventory.yaml"), None)),
        (
            {},
            {"FLEETMEM_INVENTORY": "a.yaml", "FLEETMEM_STATE_DIR": "s"},
            Settings(Path("a.yaml"), Path("s")),
        ),
        ({}, {"fleetmem_state_dir": "s"}, Settings(state_dir=Path("s"))),
        ({}, {"FLEETMEM_INVENTORY": "", "FLEETMEM_STATE_DIR": ""}, Settings()),
        (
            ["--inventory", "b.yaml"],
            {"FLEETMEM_INVENTORY": "a.yaml", "FLEETMEM_STATE_DIR": "s"},
            Settings(Path("b.yaml"), Path("s")),
        ),
    ],
)
def test_an_option_wins_over_its_variable_and_that_over_the_default(
    monkeypatch, options, variables, expected
):
    monkeypatch.setattr(os, "environ", variables)
    with main.make_context("fleetmem", [*options, "status"]):
        assert current_settings() == expected
