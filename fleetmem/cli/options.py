"""Options and arguments that several commands share, what they name, and how a shell completes them."""

import hashlib
import os
import sys
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING

import click

from fleetmem.errors import FleetmemError

if TYPE_CHECKING:
    from fleetmem.inventory.model import Inventory
    from fleetmem.operations.fleet import OpenFleet

WANTS_JSON = "fleetmem.json"
_STATE_BESIDE = "fleetmem-state"  # the state folder, if it exists beside the inventory


@dataclass(frozen=True)
class Settings:
    inventory: Path = Path("inventory.yaml")
    state_dir: Path | None = None

    @property
    def inventory_file(self) -> Path:
        return self.inventory.expanduser()

    @property
    def state_folder(self) -> Path:
        """By default each inventory has its own, so that two fleets never share alerts or schedules."""
        if self.state_dir is not None:
            return self.state_dir.expanduser()
        if os.path.isdir(beside := self.inventory_file.resolve().parent / _STATE_BESIDE):
            return beside
        import platformdirs

        fleet = hashlib.sha256(bytes(self.inventory_file.resolve())).hexdigest()[:12]
        return platformdirs.user_state_path("fleetmem") / fleet


def current_settings() -> Settings:
    options = click.get_current_context().find_root().params
    return Settings(**{name: Path(given) for name, given in options.items() if given is not None})


def current_inventory() -> "Inventory":
    from fleetmem.inventory.load import load_inventory

    return load_inventory(current_settings().inventory_file)


def load_fleet() -> "OpenFleet":
    from fleetmem.operations.fleet import open_fleet

    settings = current_settings()
    return open_fleet(settings.inventory_file, settings.state_folder)


def _note_json(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
    ctx.meta[WANTS_JSON] = value
    return value


def moment(text: str) -> float:
    """An ISO 8601 time, which is this machine's unless it names a zone."""
    try:
        return datetime.fromisoformat(text).astimezone().timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time such as 2026-03-01 or 2026-03-01T14:30+01:00") from None


def moment_or_age(text: str) -> float:
    from fleetmem.inventory.times import parse_duration

    try:
        return moment(text)
    except ValueError:
        try:
            return max(time.time() - parse_duration(text).total_seconds(), 0.0)
        except ValueError:
            raise ValueError(f"{text!r} is neither a time such as 2026-03-01 nor an age such as 2d") from None


def _duration(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    from fleetmem.inventory.times import parse_duration

    try:
        duration = parse_duration(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    if not duration:
        raise click.BadParameter("cannot be zero. Use a time such as 30m or 2d.")
    return duration


def complete_hosts(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    inventory = _inventory(ctx)
    return [name for name in (inventory.hosts if inventory else ()) if name.startswith(typed)]


def complete_agents(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    inventory = _inventory(ctx)
    return [name for name in (inventory.agents if inventory else ()) if name.startswith(typed)]


def complete_selection(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """Hosts and groups, also after a comma."""
    inventory = _inventory(ctx)
    hosts = inventory.hosts.values() if inventory else ()
    before, comma, last = typed.rpartition(",")
    labels = {label for host in hosts for label in (host.name, *host.groups)} - set(before.split(","))
    return [before + comma + label for label in sorted(labels) if label.startswith(last)]


def _inventory(ctx: click.Context) -> "Inventory | None":
    try:
        with ctx.scope(cleanup=False):
            return current_inventory()
    except FleetmemError:
        return None  # An error would land in the line being typed. The command itself reports it.


agent_argument = click.argument("agent", shell_complete=complete_agents)
host_argument = click.argument("host_name", metavar="HOST", shell_complete=complete_hosts)
hosts_argument = click.argument("hosts", nargs=-1, required=True, shell_complete=complete_selection)
json_option = click.option(
    "--json", "as_json", is_flag=True, callback=_note_json, help="Print one JSON object and nothing else."
)
limit_option = click.option(
    "-l",
    "--limit",
    multiple=True,
    metavar="HOSTS",
    shell_complete=complete_selection,
    help="Only these hosts: names, groups or globs, with commas.",
)
verbose_option = click.option(
    "-v",
    "--verbose",
    is_flag=True,
    callback=lambda _, __, asked: asked or not sys.stdout.isatty(),  # a script gets every line
    help="On a terminal, also show what needs no attention.",
)
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
# It has no "for ever": a forgotten silence or pause is a silent failure.
for_option = click.option(
    "--for", "lasting", default="2h", show_default=True, metavar="TIME", callback=_duration, help="How long."
)
