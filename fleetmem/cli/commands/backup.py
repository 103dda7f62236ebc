"""Take snapshots, or list them."""

from collections import ChainMap
from collections.abc import Iterator, Mapping
from pathlib import Path

import click

from fleetmem.checks.definition import mebibytes
from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import errors_json, finish, iso_time, print_json, print_table, say, show_event
from fleetmem.cli.windows import conclude
from fleetmem.operations import backup
from fleetmem.protocol.requests import Snapshots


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
        conclude(backup.run(fleet, limit, show_event, copy_to=to), as_json)
    found = backup.list_snapshots(fleet, limit)
    on_hosts, copied = found.on_hosts, found.copies
    if as_json:
        print_json(
            {"snapshots": _entries(on_hosts), "copies": _entries(copied), "errors": errors_json(found.errors)}
        )
    else:
        print_table(("HOST", "SNAPSHOT", "TAKEN", "SIZE", "VERSION", "KEPT"), _rows(on_hosts, copied))
        for host, held in copied.items():
            say(f"{host}: its copies are in {held.folder}")
    finish(found.errors)


def _entries(by_host: Mapping[str, Snapshots]) -> list[dict[str, object]]:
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
            "path": f"{held.folder}/{snapshot.id}",
        }
        for host, held in by_host.items()
        for snapshot in held.snapshots
    ]


def _rows(on_hosts: Mapping[str, Snapshots], copied: Mapping[str, Snapshots]) -> Iterator[tuple[str, ...]]:
    for host in {**on_hosts, **copied}:
        places = {
            place: {snapshot.id: snapshot for snapshot in by_host[host].snapshots}
            for place, by_host in (("host", on_hosts), ("copy", copied))
            if host in by_host
        }
        for s in sorted(ChainMap(*places.values()).values(), key=lambda s: s.taken_at, reverse=True):
            size = "empty" if s.filled is False else mebibytes(s.size)
            kept = ", ".join(place for place, held in places.items() if s.id in held)
            yield host, s.id, str(iso_time(s.taken_at)), size, s.version, kept
