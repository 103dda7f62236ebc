"""Run the digest windows now."""

import click

from fleetmem.cli.options import json_option, limit_option, load_fleet
from fleetmem.cli.output import show_event
from fleetmem.cli.windows import conclude
from fleetmem.operations import digest


@click.command("digest")
@limit_option
@json_option
def command(limit: tuple[str, ...], as_json: bool) -> None:
    """Snapshot and digest each host in turn. Agents go on writing and searching meanwhile."""
    conclude(digest.run(load_fleet(), limit, show_event), as_json)
