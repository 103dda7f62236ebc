"""End a host's pause."""

import click

from fleetmem.cli.options import current_inventory, current_settings, hosts_argument
from fleetmem.cli.output import say
from fleetmem.operations import pause


@click.command()
@hosts_argument
def command(hosts: tuple[str, ...]) -> None:
    """End the pause of HOSTS. A digest that it held back starts if `catch_up` still allows."""
    chosen = current_inventory().select(hosts)
    resumed = pause.resume(current_settings().state_folder, chosen)
    for host in chosen:
        say(f"{host.name}: {'resumed' if host.name in resumed else 'was not paused'}.")
