"""Tries a spec's models from the host."""

import json
from typing import Any

from fleetmem.host.node import detached
from fleetmem.host.system import programs


def try_out(python: str, trial: dict[str, Any], timeout: float) -> Any:
    command = [python, "-I", "-m", "fleetmem.node.preflight"]
    return json.loads(
        programs.run("try the models", command, timeout, json.dumps(trial), detached.environment())
    )
