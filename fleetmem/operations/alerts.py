"""Read the alerts that are firing, try their destinations, or have a baseline learned anew."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetmem.alerts.lifecycle import Alert as Alert
from fleetmem.daemon.state.folder import controller_is_running
from fleetmem.daemon.state.state import BaselineReset, LastPass, State, stale_after
from fleetmem.errors import BadInputError
from fleetmem.inventory.model import Host, Inventory
from fleetmem.wording import ago


@dataclass(frozen=True)
class ControllerStatus:
    """As the controller's last pass left it."""

    alerts: list[Alert]  # the firing ones
    last_pass: LastPass | None
    running: bool
    outbox: int  # messages that wait

    @property
    def last_pass_at(self) -> float | None:
        return self.last_pass.at if self.last_pass else None

    def staleness(self, now: float) -> str | None:
        """Why the stored alerts may not be today's."""
        if (last := self.last_pass) is None:
            return "No controller has taken a pass yet: start `fleetmem run`."
        if not self.running:
            return f"No controller is running. Its last pass was {ago(last.at, now)}."
        if now - last.at > stale_after(last.interval):
            return f"The controller is running, but its last pass was {ago(last.at, now)}."
        return None


def firing(state_folder: Path, hosts: Sequence[Host] | None = None) -> ControllerStatus:
    """With `hosts`, only the alerts that are about one of them."""
    with State(state_folder, create=False) as state:
        alerts, last_pass, waiting = state.firing(), state.last_pass.get(), len(state.outbox.names())
    if hosts is not None:
        alerts = [alert for alert in alerts if any(host.name in alert.finding.hosts for host in hosts)]
    return ControllerStatus(alerts, last_pass, controller_is_running(state_folder), waiting)


def send_test(inventory: Inventory) -> dict[str, str | None]:
    """For each destination as the inventory names it, None or what went wrong."""
    from fleetmem.daemon.notify.direct import send_test_message

    return send_test_message(inventory)


def rebaseline(state_folder: Path, hosts: Sequence[Host]) -> None:
    with State(state_folder, create=False) as state:
        if state.last_pass.get() is None:
            raise BadInputError(
                f"No controller has taken a pass on {state_folder}, so it holds no baseline. "
                "Give the same --inventory and --state-dir as `fleetmem run` has. Nothing was changed."
            )
        for host in hosts:
            state.baseline_resets.put(BaselineReset(at=time.time()), host.name)
