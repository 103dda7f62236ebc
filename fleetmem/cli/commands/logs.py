"""Show a host's log."""

import click

from fleetmem.cli.options import host_argument, json_option, load_fleet
from fleetmem.cli.output import print_json, progress, say
from fleetmem.operations import logs


@click.command("logs")
@host_argument
@click.option(
    "-n", "--lines", type=click.IntRange(min=1), default=100, show_default=True, help="How many lines."
)
@click.option("-f", "--follow", is_flag=True, help="Go on as new lines are written.")
@json_option
def command(host_name: str, lines: int, follow: bool, as_json: bool) -> None:
    """Show the log of HOST's node and its runners. It works also when the node is down."""
    if follow and as_json:
        raise click.UsageError("--json prints one object, so it cannot --follow.")
    batches = logs.follow(load_fleet(), host_name, lines)
    found = next(batches)
    if as_json:
        return print_json({"host": host_name, "lines": found})
    if not found:
        progress(f"{host_name} has no log yet.")
    while True:
        for line in found:
            say(line)
        if not follow:
            return None
        found = next(batches)
