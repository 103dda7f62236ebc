"""Names from the inventory, for a shell that is completing a word."""

from typing import TYPE_CHECKING

import click

from fleetmem.errors import FleetmemError

if TYPE_CHECKING:
    from fleetmem.inventory.model import Inventory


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
    from fleetmem.cli.settings import current_settings
    from fleetmem.inventory.load import load_inventory

    try:
        with ctx.scope(cleanup=False):
            return load_inventory(current_settings().inventory_file)
    except FleetmemError:
        return None  # An error would land in the line being typed. The command itself reports it.
