"""End a host's pause."""

import time

import click

from fleetmem.cli.completion import complete_selection
from fleetmem.cli.output import say
from fleetmem.cli.settings import current_settings
from fleetmem.daemon.state.state import State
from fleetmem.inventory.load import load_inventory


@click.command()
@click.argument("hosts", nargs=-1, required=True, shell_complete=complete_selection)
def command(hosts: tuple[str, ...]) -> None:
    """End the pause of HOSTS. A digest that it held back starts if `catch_up` still allows."""
    settings = current_settings()
    chosen = load_inventory(settings.inventory_file).select(hosts)
    with State(settings.state_folder, create=False) as state:
        paused = state.pauses_at(time.time())
        for host in chosen:
            state.pauses.remove(host.name)
            say(f"{host.name}: {'resumed' if host.name in paused else 'was not paused'}.")
