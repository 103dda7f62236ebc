"""Take snapshots, and list those on the hosts and their copies."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleetmem.controller.fleet import caught
from fleetmem.controller.windows import copies
from fleetmem.controller.windows.run import run_windows
from fleetmem.errors import FleetmemError
from fleetmem.operations.events import Listener, progress_to, stage
from fleetmem.operations.fleet import OpenFleet, errors_in, successes_in
from fleetmem.protocol.requests import GetSnapshots, Snapshots
from fleetmem.protocol.windows import WindowKind, WindowRecord


@dataclass(frozen=True)
class SnapshotListing:
    """Each by host."""

    on_hosts: dict[str, Snapshots]
    copies: dict[str, Snapshots]
    errors: dict[str, FleetmemError]


def run(
    fleet: OpenFleet, limit: Sequence[str], listener: Listener, *, copy_to: Path | None = None
) -> dict[str, WindowRecord | FleetmemError]:
    with stage(
        listener,
        "the snapshots, and their copies",
        "No window is cut short, and a host whose turn had not come has no new snapshot.",
    ):
        return run_windows(fleet, fleet.nodes(limit), WindowKind.BACKUP, progress_to(listener), copy_to)


def list_snapshots(fleet: OpenFleet, limit: Sequence[str]) -> SnapshotListing:
    hosts = fleet.nodes(limit)
    results = fleet.each(hosts, caught(lambda host: fleet.link(host).call(GetSnapshots())))
    on_hosts = successes_in(results)
    copied = {host.name: found for host in hosts if (found := copies.listed(fleet.inventory, host.name))}
    for host, found in (*on_hosts.items(), *copied.items()):
        if found.unreadable:
            earlier = f"{results[host]} " if isinstance(results[host], FleetmemError) else ""
            results[host] = FleetmemError(
                f"{earlier}{' '.join(found.unreadable)} Such a snapshot cannot be restored."
            )
    return SnapshotListing(on_hosts, copied, errors_in(results))
