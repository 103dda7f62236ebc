"""Options and arguments that several commands share, and how a shell completes them."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import click

from fleetmem.cli.settings import current_inventory
from fleetmem.errors import FleetmemError

if TYPE_CHECKING:
    from fleetmem.inventory.model import Inventory

WANTS_JSON = "fleetmem.json"


def _note_json(ctx: click.Context, _: click.Parameter, value: bool) -> bool:
    ctx.meta[WANTS_JSON] = value
    return value


def moment(text: str) -> float:
    """An ISO 8601 time, which is this machine's unless it names a zone."""
    try:
        return datetime.fromisoformat(text).astimezone().timestamp()
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a time such as 2026-03-01 or 2026-03-01T14:30+01:00") from None


def _duration(_: click.Context, __: click.Parameter, text: str) -> timedelta:
    from fleetmem.inventory.duration import parse_duration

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
yes_option = click.option("-y", "--yes", is_flag=True, help="Do not ask.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would happen, and change nothing.")
# It has no "for ever": a forgotten silence or pause is a silent failure.
for_option = click.option(
    "--for", "lasting", default="2h", show_default=True, metavar="TIME", callback=_duration, help="How long."
)
