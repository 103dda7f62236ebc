"""Show the whole fleet on one screen."""

import sys
import time
from datetime import timedelta

import click

from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import print_json
from fleetmem.cli.settings import current_settings
from fleetmem.cli.status_screen import glance_json, print_glance
from fleetmem.controller.fleet import Fleet
from fleetmem.daemon.state.history import StoredHistory
from fleetmem.daemon.status import take_glance
from fleetmem.errors import BadInputError
from fleetmem.inventory.duration import parse_duration
from fleetmem.inventory.load import load_inventory


@click.command()
@limit_option
@click.option("--watch", is_flag=True, help="Show it again and again, until interrupted.")
@click.option(
    "--every", type=parse_duration, default="5s", metavar="TIME", help="With --watch. [default: 5s]"
)
@json_option
def command(limit: tuple[str, ...], watch: bool, every: timedelta, as_json: bool) -> None:
    """Show the whole fleet on one screen. It asks the nodes, and needs no running controller."""
    if watch and as_json:
        raise BadInputError("--json prints one object, so it cannot go with --watch.")
    settings = current_settings()
    inventory = load_inventory(settings.inventory_file)
    fleet, hosts = Fleet(inventory, StoredHistory(settings.state_folder)), inventory.select(limit)
    if not watch:
        glance = take_glance(fleet, hosts, settings.state_folder)
        if as_json:
            print_json(glance_json(glance))
        else:
            print_glance(glance)
        raise click.exceptions.Exit(glance.exit_code)
    try:
        while True:
            glance = take_glance(fleet, hosts, settings.state_folder)
            click.clear()  # which does nothing in a pipe
            print_glance(glance)
            click.echo()
            sys.stdout.flush()
            time.sleep(max(every.total_seconds(), 0.2))
    except KeyboardInterrupt:
        return
