"""The controller's state, as the layers below this one may use it."""

import time
from dataclasses import dataclass
from pathlib import Path

from fleetmem.watch.lock import controller_is_running


@dataclass(frozen=True)
class StateLogbook:
    """It imports the state late, because that imports all the alert rules."""

    state_folder: Path

    def controller_is_running(self) -> bool:
        return controller_is_running(self.state_folder)

    def record_rollout(self, host: str, started: float, outcome: str, changes: list[str]) -> None:
        from fleetmem.watch.state import record_rollout

        record_rollout(self.state_folder, host, started, time.time(), outcome, changes)

    def has_seen_node(self, host: str) -> bool:
        from fleetmem.watch.state import State

        with State(self.state_folder, create=False) as state:
            past = state.pasts.get(host)
        return past is not None and past.journal_id is not None
