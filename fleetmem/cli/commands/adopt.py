"""Print an inventory for the sidecars and profiles that already run on a host."""

import click

from fleetmem.audit.adoption import adopt
from fleetmem.audit.survey import take_survey, transport_to
from fleetmem.cli.options import json_option
from fleetmem.cli.output import print_json
from fleetmem.errors import CouldNotTellError, FleetmemError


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
    survey = take_survey(transport_to(ssh_target), port)
    adoption = adopt(survey, ssh_target, whole_host=port is None)
    if not adoption.hosts:
        where = (ssh_target or survey.machine) + (f", port {port}" if port else "")
        reasons = " ".join(adoption.notes) or "No stock sidecar runs there: start it, so that it can be seen."
        raise (CouldNotTellError if survey.unseen else FleetmemError)(f"{where}: nothing to adopt. {reasons}")
    if as_json:
        print_json({"ok": True, "inventory": adoption.inventory, "notes": adoption.notes})
    else:
        click.echo(adoption.to_yaml(), nl=False)
