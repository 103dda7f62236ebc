"""Stop the sidecars. Their data stays."""

from collections.abc import Sequence

from fleetmem.controller.fleet import caught
from fleetmem.controller.install.lifecycle import take_down
from fleetmem.controller.state.placements import Placements
from fleetmem.errors import FleetmemError
from fleetmem.operations.events import Listener, stage
from fleetmem.operations.fleet import OpenFleet, successes_in
from fleetmem.protocol.requests import Drained


def run(
    fleet: OpenFleet, limit: Sequence[str], listener: Listener
) -> dict[str, Drained | FleetmemError | None]:
    """None stands for a host on which no node was running."""
    with stage(
        listener, "Some nodes may have stopped, and no write is lost. `fleetmem down` stops the rest."
    ):
        results = fleet.each(fleet.nodes(limit), caught(lambda host: take_down(fleet.link(host))))
    Placements(fleet.state_folder).mark_downed(successes_in(results))
    return results
