"""Take snapshots, or list them."""

from pathlib import Path

import click

from fleetmem.checks.subject import mebibytes
from fleetmem.cli.fleet import errors_json, finish, load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, print_table, progress
from fleetmem.cli.windows import conclude
from fleetmem.controller.fleet import caught
from fleetmem.controller.windows import run_windows
from fleetmem.errors import FleetmemError
from fleetmem.protocol.requests import GetSnapshots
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
    """Take a snapshot of each host's bank, in turn. `backup list` shows those that the hosts keep."""
    fleet = load_fleet()
    if not listing:
        with under_way("No window is cut short, and a host whose turn had not come has no new snapshot."):
            windows = run_windows(fleet, fleet.nodes(limit), WindowKind.BACKUP, progress, to)
        conclude(windows, as_json)
    results = fleet.each(fleet.nodes(limit), caught(lambda host: fleet.link(host).call(GetSnapshots())))
    snapshots = [
        {
            "host": host,
            "id": snapshot.id,
            "taken": iso_time(snapshot.taken_at),
            "size": snapshot.size,
            "version": snapshot.version,
            "embedder": snapshot.embedder.model,
            "dims": snapshot.embedder.dims,
            "journal_position": snapshot.journal_position,
            "path": f"{shelf.folder}/{snapshot.id}",
        }
        for host, shelf in results.items()
        if not isinstance(shelf, FleetmemError)
        for snapshot in shelf.snapshots
    ]
    results |= {
        host: FleetmemError(f"{' '.join(shelf.unreadable)} Such a snapshot cannot be restored.")
        for host, shelf in results.items()
        if not isinstance(shelf, FleetmemError) and shelf.unreadable
    }
    if as_json:
        print_json({"snapshots": snapshots, "errors": errors_json(results)})
    else:
        rows = (
            (s["host"], s["id"], s["taken"], mebibytes(int(str(s["size"]))), s["version"]) for s in snapshots
        )
        print_table(("HOST", "SNAPSHOT", "TAKEN", "SIZE", "VERSION"), rows)
    finish(results)
