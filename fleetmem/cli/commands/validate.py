"""Check the inventory and its policies, offline."""

from dataclasses import asdict

import click

from fleetmem.cli.options import current_settings, json_option
from fleetmem.cli.output import print_json, progress, say
from fleetmem.inventory.load import load_inventory, warnings_for
from fleetmem.inventory.problems import InvalidFilesError
from fleetmem.wording import counted


@click.command("validate")
@json_option
def command(as_json: bool) -> None:
    """Check the inventory and the policies beside it, and list every problem.

    It reads no secret and reaches no host. Exit code 2 means that a file has a problem.
    """
    path = current_settings().inventory_file
    try:
        inventory = load_inventory(path)
    except InvalidFilesError as error:
        if not as_json:
            raise
        print_json({"ok": False, "error": str(error), "problems": [asdict(each) for each in error.problems]})
        click.get_current_context().exit(error.exit_code)
    hosts, agents, warnings = list(inventory.hosts), list(inventory.agents), warnings_for(inventory)
    if as_json:
        print_json({"ok": True, "problems": [], "warnings": warnings, "hosts": hosts, "agents": agents})
        return
    for warning in warnings:
        progress(f"{path}: warning: {warning}")
    say(f"{path} is valid: {counted(len(hosts), 'host')}, {counted(len(agents), 'agent')}.")
