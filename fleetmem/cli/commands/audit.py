"""Examine the sidecars that already run on a host. Needs no inventory or key."""

import click

from fleetmem.cli.options import json_option, verbose_option
from fleetmem.cli.verdicts import conclude
from fleetmem.operations import audit


@click.command()
@click.argument("ssh_target", required=False)
@click.option("--port", type=click.IntRange(1, 65535), help="Only the sidecar on this port.")
@verbose_option
@json_option
def command(ssh_target: str | None, port: int | None, verbose: bool, as_json: bool) -> None:
    """Examine the Hy-Memory sidecars that were started by hand, here or on SSH_TARGET.

    It reads their processes, logs and store files. It changes nothing, and spends no tokens.
    """
    conclude(audit.run(ssh_target, port), as_json, verbose)
