"""Tries a spec's models from the host."""

import json
from typing import Any

from fleetmem.host import detached, programs


def try_out(python: str, trial: dict[str, Any], patience: float) -> Any:
    command = [python, "-I", "-m", "fleetmem.node.preflight"]
    return json.loads(
        programs.run("try the models", command, patience, json.dumps(trial), detached.environment())
    )
