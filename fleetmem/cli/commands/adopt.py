"""Print an inventory for the sidecars and profiles that already run on a host."""

import click

from fleetmem.cli.options import json_option
from fleetmem.cli.output import print_json
from fleetmem.operations import adopt


@click.command()
@click.argument("ssh_target", required=False)
@click.option(
    "--port", type=click.IntRange(1, 65535), help="Only the sidecar on this port, and its profiles."
)
@json_option
def command(ssh_target: str | None, port: int | None, as_json: bool) -> None:
    """Print an inventory for the hand-started sidecars here or on SSH_TARGET, and for their agents.

    It changes nothing. Keys stay on the host: the inventory has references, for you to fill in.
    """
    adoption = adopt.run(ssh_target, port)
    if as_json:
        print_json({"ok": True, "inventory": adoption.inventory, "notes": adoption.notes})
    else:
        click.echo(adoption.to_yaml(), nl=False)
