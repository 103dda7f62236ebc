"""Keep the controller's hands off hosts for a while, and end that."""

import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from fleetmem.daemon.state.state import Pause, State
from fleetmem.inventory.model import Host


def run(state_folder: Path, hosts: Sequence[Host], lasting: timedelta, reason: str = "") -> Pause:
    pause = Pause(until=time.time() + lasting.total_seconds(), reason=reason)
    with State(state_folder) as state:
        for host in hosts:
            state.pauses.put(pause, host.name)
    return pause


def resume(state_folder: Path, hosts: Sequence[Host]) -> list[str]:
    """Returns those of the hosts that were paused."""
    with State(state_folder, create=False) as state:
        paused = state.pauses_at(time.time())
        for host in hosts:
            state.pauses.remove(host.name)
    return [host.name for host in hosts if host.name in paused]
