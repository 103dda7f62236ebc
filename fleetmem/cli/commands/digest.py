"""Run the digest windows now."""

import click

from fleetmem.cli.fleet import load_fleet
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import progress
from fleetmem.cli.windows import conclude
from fleetmem.controller.windows import run_windows
from fleetmem.protocol.windows import WindowKind


@click.command("digest")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Snapshot and digest each host in turn. Agents go on writing and searching meanwhile."""
    fleet = load_fleet()
    conclude(run_windows(fleet, fleet.nodes(limit), WindowKind.DIGEST, progress), as_json)
