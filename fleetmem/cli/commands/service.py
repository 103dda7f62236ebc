"""Run the controller as a systemd service."""

from pathlib import Path

import click

from fleetmem.cli.options import current_settings
from fleetmem.cli.output import say, show_event
from fleetmem.operations import service


@click.group("service")
def command() -> None:
    """Run the controller as a systemd service: a user's unit with linger, or for root a system unit."""


@command.command("install")
@click.option(
    "--env-file",
    type=click.Path(dir_okay=False, resolve_path=True, path_type=Path),
    help="A private file of NAME=value lines, for `env:` references, VAULT_TOKEN or SSH_AUTH_SOCK.",
)
@click.option("--dry-run", is_flag=True, help="Print the unit, and change nothing.")
def install(env_file: Path | None, dry_run: bool) -> None:
    """Write the unit for `fleetmem run` on this inventory, enable it, and start or restart it."""
    settings = current_settings()
    planned = service.plan(settings.inventory_file, settings.state_folder, env_file)
    if dry_run:
        click.echo(planned.text, nl=False)
        return
    logs = service.install(planned, show_event)
    say(f"{planned.unit} is running, and starts at boot. Its log: {logs}")


@command.command("remove")
def remove() -> None:
    """Stop the controller's unit and remove it. The nodes keep running."""
    if unit := service.remove(current_settings().inventory_file):
        say(f"{unit} is stopped and removed.")
    else:
        say("No controller's unit is installed for this inventory.")
