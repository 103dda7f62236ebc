from types import SimpleNamespace

import pytest

from fleetmem.controller.rollout.locks import sole_apply
from fleetmem.errors import FleetmemError
from fleetmem.operations import apply


def test_an_apply_that_is_overtaken_between_its_phases_does_not_say_that_nothing_was_changed(tmp_path):
    with sole_apply(tmp_path), pytest.raises(FleetmemError, match="The sidecars are done") as refusal:
        apply._apply_profiles(SimpleNamespace(state_folder=tmp_path), ["atlas"], (), [].append)

    assert "Nothing was changed" not in str(refusal.value)
