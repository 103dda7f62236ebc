"""Keep the controller's hands off a host for a while."""

from datetime import timedelta

import click

from fleetmem.cli.options import current_inventory, current_settings, for_option, hosts_argument
from fleetmem.cli.output import iso_time, say
from fleetmem.operations import pause


@click.command()
@hosts_argument
@for_option
@click.option("--reason", default="", help="Why, for `status` to show.")
def command(hosts: tuple[str, ...], lasting: timedelta, reason: str) -> None:
    """Keep the controller's hands off HOSTS: no scheduled window, and no secret injected.

    They are still watched and alerted on, their nodes go on working, and your own commands still act.
    """
    chosen = current_inventory().select(hosts)
    until = pause.run(current_settings().state_folder, chosen, lasting, reason).until
    for host in chosen:
        say(f"{host.name}: paused until {iso_time(until)}.")
