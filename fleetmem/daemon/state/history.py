"""The controller's state, as the layers below this one may use it."""

import time
from dataclasses import dataclass
from pathlib import Path

from fleetmem.daemon.state.lock import controller_is_running


@dataclass(frozen=True)
class StoredHistory:
    """It imports the state late, because that imports all the alert rules."""

    state_folder: Path

    def controller_is_running(self) -> bool:
        return controller_is_running(self.state_folder)

    def record_rollout(self, host: str, started: float, outcome: str, changes: list[str]) -> None:
        from fleetmem.daemon.state.state import record_rollout

        record_rollout(self.state_folder, host, started, time.time(), outcome, changes)

    def has_seen_node(self, host: str) -> bool:
        from fleetmem.daemon.state.state import State

        with State(self.state_folder, create=False) as state:
            history = state.histories.get(host)
        return history is not None and history.journal_id is not None
