"""Keep the controller's hands off a host for a while."""

from datetime import timedelta

import click

from fleetmem.cli.completion import complete_selection
from fleetmem.cli.options import for_option
from fleetmem.cli.output import iso_time, say
from fleetmem.cli.settings import current_settings
from fleetmem.inventory.load import load_inventory
from fleetmem.operations import pause


@click.command()
@click.argument("hosts", nargs=-1, required=True, shell_complete=complete_selection)
@for_option
@click.option("--reason", default="", help="Why, for `status` to show.")
def command(hosts: tuple[str, ...], lasting: timedelta, reason: str) -> None:
    """Keep the controller's hands off HOSTS: no scheduled window, and no secret injected.

    They are still watched and alerted on, their nodes go on working, and your own commands still act.
    """
    settings = current_settings()
    chosen = load_inventory(settings.inventory_file).select(hosts)
    until = pause.run(settings.state_folder, chosen, lasting, reason).until
    for host in chosen:
        say(f"{host.name}: paused until {iso_time(until)}.")
