import json

import pytest

from fleetmem.runner.errors import StartError
from fleetmem.runner.settings import RunnerSettings

CONFIG = {
    **dict.fromkeys(("data_dir", "home", "llm_model", "embedder_model", "collection", "meter_url"), "x"),
    "node_pid": 1,
    "mode": "ultra",
    "dims": 256,
    "meter_token": "t0ken",
}


def settings(**more):
    return RunnerSettings.parse(json.dumps(CONFIG | more).encode())


def test_the_users_variables_override_defaults_and_may_repeat_what_is_pinned():
    environment = settings(env={"MEMORY_HISTORY_ENABLE": "true", "MEMORY_MODE": "ultra"}).environment()
    assert (environment["MEMORY_HISTORY_ENABLE"], environment["MEMORY_MODE"]) == ("true", "ultra")


@pytest.mark.parametrize("name", ["MEMORY_MODE", "MEMORY_LLM_API_KEY", "MEMORY_PERSIST_DIR"])
def test_a_variable_that_fleetmem_must_control_is_refused_by_name_without_its_value(name):
    with pytest.raises(StartError, match=name) as refusal:
        settings(env={name: "s3cret"}).environment()
    assert "s3cret" not in str(refusal.value)


def test_a_config_that_lacks_a_key_names_it():
    with pytest.raises(StartError, match="meter_token"):
        RunnerSettings.parse(
            json.dumps({key: CONFIG[key] for key in CONFIG.keys() - {"meter_token"}}).encode()
        )
