"""Run the digest windows now."""

import click

from fleetmem.cli.fleet import load_fleet
from fleetmem.cli.long_work import under_way
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import progress
from fleetmem.cli.windows import conclude
from fleetmem.controller.windows.run import run_windows
from fleetmem.protocol.windows import WindowKind


@click.command("digest")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Snapshot and digest each host in turn. Agents go on writing and searching meanwhile."""
    fleet = load_fleet()
    with under_way("No window is cut short, and a host whose turn had not come was not touched."):
        results = run_windows(fleet, fleet.nodes(limit), WindowKind.DIGEST, progress)
    conclude(results, as_json)
