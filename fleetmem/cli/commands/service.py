"""Run the controller as a systemd service."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from fleetmem.cli.output import progress, say
from fleetmem.cli.settings import current_settings
from fleetmem.controller.install.own_unit import unit_name, unit_text
from fleetmem.controller.transport.base import LocalTransport
from fleetmem.daemon.state.lock import controller_is_running
from fleetmem.errors import FleetmemError
from fleetmem.host.call import HostError
from fleetmem.host.system.systemd import Systemd
from fleetmem.inventory.load import load_inventory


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
    settings, manager = current_settings(), Systemd()
    inventory, state_folder = load_inventory(settings.inventory_file), settings.state_folder.absolute()
    unit = unit_name(settings.inventory_file)
    text = unit_text(inventory, state_folder, env_file, system=manager.is_system)
    if dry_run:
        click.echo(text, nl=False)
        return
    LocalTransport().run("node.launch.require_systemd", {}, 0, progress)
    logs = manager.spelled("journalctl", "-u", unit)
    with _explained(f"\nSee: {logs}"):
        if controller_is_running(state_folder) and manager.show([unit], "MainPID")[0]["MainPID"] == "0":
            raise FleetmemError("A controller that was started by hand is running. Stop it first.")
        manager.write(unit, text)
        manager.control("enable", unit)
        manager.control("restart", unit)
    say(f"{unit} is running, and starts at boot. Its log: {logs}")


@command.command("remove")
def remove() -> None:
    """Stop the controller's unit and remove it. The nodes keep running."""
    manager, unit = Systemd(), unit_name(current_settings().inventory_file)
    if manager.text_of(unit) is None:
        say("No controller's unit is installed for this inventory.")
        return
    with _explained():
        manager.remove(unit)
    say(f"{unit} is stopped and removed.")


@contextmanager
def _explained(hint: str = "") -> Iterator[None]:
    try:
        yield
    except (HostError, OSError) as error:
        raise FleetmemError(f"{error}{hint}") from error
