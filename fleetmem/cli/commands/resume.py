"""End a host's pause."""

import click

from fleetmem.cli.completion import complete_selection
from fleetmem.cli.output import say
from fleetmem.cli.settings import current_settings
from fleetmem.inventory.load import load_inventory
from fleetmem.operations import pause


@click.command()
@click.argument("hosts", nargs=-1, required=True, shell_complete=complete_selection)
def command(hosts: tuple[str, ...]) -> None:
    """End the pause of HOSTS. A digest that it held back starts if `catch_up` still allows."""
    settings = current_settings()
    chosen = load_inventory(settings.inventory_file).select(hosts)
    resumed = pause.resume(settings.state_folder, chosen)
    for host in chosen:
        say(f"{host.name}: {'resumed' if host.name in resumed else 'was not paused'}.")
