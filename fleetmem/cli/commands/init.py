"""Write a starter inventory."""

import getpass

import click

from fleetmem.cli.options import json_option
from fleetmem.cli.output import print_json, say
from fleetmem.cli.settings import current_settings
from fleetmem.errors import BadInputError
from fleetmem.inventory.starter import starter_inventory


@click.command("init")
@json_option
def command(as_json: bool) -> None:
    """Write a starter inventory, with one agent on this machine. It never overwrites a file."""
    path = current_settings().inventory_file
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(starter_inventory(_login_name()))
    except FileExistsError:
        raise BadInputError(f"{path} already exists, and was left as it is. Name another with -i.") from None
    except OSError as error:
        raise BadInputError(f"cannot write {path}: {error.strerror}. Name another file with -i.") from None
    if as_json:
        print_json({"ok": True, "inventory": str(path)})
    else:
        say(f"Wrote {path}. Put in your gateway and models, then run `fleetmem validate`.")


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "me"
