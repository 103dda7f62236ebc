"""Write a starter inventory."""

import click

from fleetmem.cli.options import current_settings, json_option
from fleetmem.cli.output import print_json, say
from fleetmem.operations import init


@click.command("init")
@json_option
def command(as_json: bool) -> None:
    """Write a starter inventory, with one agent on this machine. It never overwrites a file."""
    path = current_settings().inventory_file
    init.run(path)
    if as_json:
        print_json({"ok": True, "inventory": str(path)})
    else:
        say(f"Wrote {path}. Put in your gateway and models, then run `fleetmem validate`.")
