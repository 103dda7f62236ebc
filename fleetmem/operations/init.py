"""Write a starter inventory."""

import getpass
from pathlib import Path

from fleetmem.errors import BadInputError
from fleetmem.inventory.starter import starter_inventory


def run(path: Path) -> None:
    """It never overwrites a file."""
    try:
        if not path.parent.exists():
            path.parent.mkdir(parents=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(starter_inventory(_login_name()))
    except FileExistsError:
        raise BadInputError(f"{path} already exists, and was left as it is. Name another with -i.") from None
    except OSError as error:
        raise BadInputError(f"cannot write {path}: {error.strerror}. Name another file with -i.") from None


def _login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user often has no name
        return "me"
