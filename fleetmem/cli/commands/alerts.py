"""Show the alerts that are firing, or send a trial message."""

import time

import click

from fleetmem.cli.alert_list import alert_json, print_alerts
from fleetmem.cli.completion import complete_selection
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, progress, say
from fleetmem.cli.settings import current_settings
from fleetmem.errors import ExitCode
from fleetmem.inventory.load import load_inventory
from fleetmem.operations import alerts


@click.group(invoke_without_command=True)
@limit_option
@json_option
@click.pass_context
def command(ctx: click.Context, limit: tuple[str, ...], as_json: bool) -> None:
    """Show the alerts that are firing, as the controller's last pass left them."""
    if ctx.invoked_subcommand:
        return
    settings = current_settings()
    # Without --limit the inventory is not read: it may be the very thing that is broken.
    hosts = load_inventory(settings.inventory_file).select(limit) if limit else None
    found = alerts.firing(settings.state_folder, hosts)
    if warning := found.staleness(time.time()):
        progress(warning)
    if found.outbox:
        progress(f"Messages that wait in the outbox: {found.outbox}.")
    if as_json:
        about = {
            "last_pass": iso_time(found.last_pass_at),
            "controller_running": found.running,
            "outbox": found.outbox,
        }
        print_json({"alerts": [alert_json(alert) for alert in found.alerts], **about})
    elif found.last_pass:
        print_alerts(found.alerts)


@command.command()
@json_option
def test(as_json: bool) -> None:
    """Send a trial message to each notifier and Alertmanager."""
    results = alerts.send_test(load_inventory(current_settings().inventory_file))
    ok = not any(results.values())
    if as_json:
        print_json({"ok": ok, "sent": [{"to": to, "error": error} for to, error in results.items()]})
    else:
        for to, error in results.items():
            say(f"{to}: {error or 'sent'}")
    if not ok:
        raise click.exceptions.Exit(ExitCode.FAILED)


@command.command()
@click.argument("hosts", nargs=-1, required=True, shell_complete=complete_selection)
def rebaseline(hosts: tuple[str, ...]) -> None:
    """Accept that writes have become faster: HOSTS learn their usual time anew."""
    settings = current_settings()
    chosen = load_inventory(settings.inventory_file).select(hosts)
    alerts.rebaseline(settings.state_folder, chosen)
    for host in chosen:
        say(f"{host.name}: a new baseline starts with the next pass.")
