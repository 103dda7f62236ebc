"""Mute alerts for a while, list the silences, or end one."""

import secrets
import time
from collections.abc import Sequence
from datetime import timedelta
from pathlib import Path

from fleetmem.alerts.finding import Silence
from fleetmem.checks.alert_names import AlertName
from fleetmem.daemon.state.state import State
from fleetmem.errors import BadInputError
from fleetmem.inventory.model import Host

# Silences are kept in the state, which a failing controller may be unable to read.
MUTABLE_ALERTS = [name for name in AlertName if name is not AlertName.CONTROLLER_FAILING]


def add(
    state_folder: Path, alert: AlertName | None, hosts: Sequence[Host], lasting: timedelta, reason: str = ""
) -> Silence:
    """With no alert it mutes them all, and with no hosts it holds everywhere."""
    silence = Silence(
        id=secrets.token_hex(3),
        name=alert,
        hosts=tuple(host.name for host in hosts),
        until=time.time() + lasting.total_seconds(),
        reason=reason,
    )
    with State(state_folder) as state:
        state.silences.put(silence, silence.id)
    return silence


def in_force(state_folder: Path) -> list[Silence]:
    with State(state_folder, create=False) as state:
        return state.silences_at(time.time())


def end(state_folder: Path, silence_id: str) -> None:
    with State(state_folder, create=False) as state:
        if silence_id not in {silence.id for silence in state.silences_at(time.time())}:
            raise BadInputError(f"No silence {silence_id} is in force. See `fleetmem silence list`.")
        state.silences.remove(silence_id)
