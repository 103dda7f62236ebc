"""What commands that act on hosts start and end with."""

from collections.abc import Mapping
from typing import NoReturn

import click

from fleetmem.cli.output import progress
from fleetmem.cli.settings import current_settings
from fleetmem.errors import ExitCode, worst
from fleetmem.operations.fleet import OpenFleet, errors_in, open_fleet


def load_fleet() -> OpenFleet:
    settings = current_settings()
    return open_fleet(settings.inventory_file, settings.state_folder)


def errors_json(results: Mapping[str, object]) -> list[dict[str, str]]:
    return [{"host": host, "error": str(error)} for host, error in errors_in(results).items()]


def finish(results: Mapping[str, object], *, failed: bool = False) -> NoReturn:
    """Print each host's error, and exit with the worst code."""
    errors = errors_in(results)
    for host, error in errors.items():
        progress(f"{host}: {error}")
    codes = [error.exit_code for error in errors.values()]
    raise click.exceptions.Exit(worst(ExitCode.FAILED if failed else ExitCode.OK, *codes))
