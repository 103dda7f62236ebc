"""Take snapshots, or list them."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from fleetmem.checks.subject import mebibytes
from fleetmem.cli.fleet import errors_json, finish, load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, print_table, progress, say
from fleetmem.cli.windows import conclude
from fleetmem.controller.fleet import caught
from fleetmem.controller.windows import copies
from fleetmem.controller.windows.run import run_windows
from fleetmem.errors import FleetmemError
from fleetmem.protocol.requests import GetSnapshots, Snapshots
from fleetmem.protocol.windows import WindowKind


@click.command("backup")
@click.argument("listing", required=False, type=click.Choice(["list"]), metavar="[list]")
@limit_option
@click.option(
    "--to",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also copy each snapshot to DIRECTORY/HOST.",
)
@json_option
def command(listing: str | None, limit: tuple[str, ...], to: Path | None, as_json: bool) -> None:
    """Take a snapshot of each host's bank, in turn. `backup list` shows those on the hosts, and the copies."""
    fleet = load_fleet()
    if not listing:
        with under_way("No window is cut short, and a host whose turn had not come has no new snapshot."):
            windows = run_windows(fleet, fleet.nodes(limit), WindowKind.BACKUP, progress, to)
        conclude(windows, as_json)
    hosts = fleet.nodes(limit)
    results: dict[str, Snapshots | FleetmemError] = fleet.each(
        hosts, caught(lambda host: fleet.link(host).call(GetSnapshots()))
    )
    shelves = {host: shelf for host, shelf in results.items() if isinstance(shelf, Snapshots)}
    copied = {host.name: shelf for host in hosts if (shelf := copies.listed(fleet.inventory, host.name))}
    for host, shelf in (*shelves.items(), *copied.items()):
        if shelf.unreadable:
            earlier = f"{results[host]} " if isinstance(results[host], FleetmemError) else ""
            results[host] = FleetmemError(
                f"{earlier}{' '.join(shelf.unreadable)} Such a snapshot cannot be restored."
            )
    if as_json:
        print_json(
            {"snapshots": _entries(shelves), "copies": _entries(copied), "errors": errors_json(results)}
        )
    else:
        print_table(("HOST", "SNAPSHOT", "TAKEN", "SIZE", "VERSION", "KEPT"), _rows(shelves, copied))
        for host, shelf in copied.items():
            say(f"{host}: its copies are in {shelf.folder}")
    finish(results)


def _entries(shelves: Mapping[str, Snapshots]) -> list[dict[str, object]]:
    return [
        {
            "host": host,
            "id": snapshot.id,
            "taken": iso_time(snapshot.taken_at),
            "size": snapshot.size,
            "version": snapshot.version,
            "embedder": snapshot.embedder.model,
            "dims": snapshot.embedder.dims,
            "journal_position": snapshot.journal_position,
            "has_memories": snapshot.filled,
            "path": f"{shelf.folder}/{snapshot.id}",
        }
        for host, shelf in shelves.items()
        for snapshot in shelf.snapshots
    ]


def _rows(on_hosts: Mapping[str, Snapshots], copied: Mapping[str, Snapshots]) -> Iterator[tuple[str, ...]]:
    for host in {**on_hosts, **copied}:
        places = {
            place: {snapshot.id: snapshot for snapshot in shelves[host].snapshots}
            for place, shelves in (("host", on_hosts), ("copy", copied))
            if host in shelves
        }
        for s in sorted(ChainMap(*places.values()).values(), key=lambda s: s.taken_at, reverse=True):
            size = "empty" if s.filled is False else mebibytes(s.size)
            kept = ", ".join(place for place, held in places.items() if s.id in held)
            yield host, s.id, str(iso_time(s.taken_at)), size, s.version, kept
