"""Compare what each host really does with the inventory."""

import click

from fleetmem.cli.options import json_option, limit_option, load_fleet, verbose_option
from fleetmem.cli.output import show_event
from fleetmem.cli.verdicts import conclude
from fleetmem.operations import verify


@click.command("verify")
@limit_option
@click.option(
    "--deep", is_flag=True, help="Also write, contradict, recall and remove a canary. This spends tokens."
)
@verbose_option
@json_option
def command(limit: tuple[str, ...], deep: bool, verbose: bool, as_json: bool) -> None:
    """Compare what each host really does with the inventory. Without --deep, it spends and changes nothing."""
    conclude(verify.run(load_fleet(), limit, show_event, deep=deep), as_json, verbose)
