"""Stop the sidecars. Their data stays."""

from collections.abc import Sequence

from fleetmem.controller.install.lifecycle import take_down
from fleetmem.controller.state.placements import Placements
from fleetmem.operations.events import Listener, stage
from fleetmem.operations.fleet import FleetResult, OpenFleet
from fleetmem.protocol.requests import Drained


def run(fleet: OpenFleet, limit: Sequence[str], listener: Listener) -> FleetResult[dict[str, Drained | None]]:
    """None stands for a host on which no node was running."""
    left = "Some nodes may have stopped, and no write is lost. `fleetmem down` stops the rest."
    with stage(listener, "the nodes to deliver their writes and stop", left):
        stopped = fleet.try_each(fleet.nodes(limit), lambda host: take_down(fleet.link(host)))
    Placements(fleet.state_folder).mark_downed(stopped.found)
    return stopped
