"""Snapshot and digest each host, now."""

from collections.abc import Sequence

from fleetmem.controller.windows.run import run_windows
from fleetmem.errors import FleetmemError
from fleetmem.operations.events import Listener, progress_to, stage
from fleetmem.operations.fleet import OpenFleet
from fleetmem.protocol.windows import WindowKind, WindowRecord


def run(
    fleet: OpenFleet, limit: Sequence[str], listener: Listener
) -> dict[str, WindowRecord | FleetmemError]:
    with stage(
        listener,
        "the digests",
        "No window is cut short, and a host whose turn had not come was not touched.",
    ):
        return run_windows(fleet, fleet.nodes(limit), WindowKind.DIGEST, progress_to(listener))
