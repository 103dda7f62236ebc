"""Examine the sidecars that already run on a host. Needs no inventory or key."""

import click

from fleetmem.audit.survey import take_survey, transport_to
from fleetmem.audit.verdicts import check_survey
from fleetmem.checks.subject import Verdicts
from fleetmem.cli.options import json_option
from fleetmem.cli.verdicts import conclude
from fleetmem.controller.transport.base import HostUnreachableError


@click.command()
@click.argument("ssh_target", required=False)
@click.option("--port", type=click.IntRange(1, 65535), help="Only the sidecar on this port.")
@json_option
def command(ssh_target: str | None, port: int | None, as_json: bool) -> None:
    """Examine the Hy-Memory sidecars that were started by hand, here or on SSH_TARGET.

    It reads their processes, logs and store files. It changes nothing, and spends no tokens.
    """
    try:
        survey = take_survey(transport_to(ssh_target), port)
    except HostUnreachableError as error:
        conclude([Verdicts(ssh_target or "", "sidecar", "a host that answers").unknown(str(error))], as_json)
    conclude(check_survey(survey, ssh_target or survey.machine, port), as_json)
