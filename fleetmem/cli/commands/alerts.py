"""Show the alerts that are firing, or send a trial message."""

import time

import click

from fleetmem.cli.alert_list import alert_json, print_alerts
from fleetmem.cli.options import (
    current_inventory,
    current_settings,
    hosts_argument,
    json_option,
    limit_option,
)
from fleetmem.cli.output import finish, iso_time, print_json, progress, say
from fleetmem.operations import alerts


@click.group(invoke_without_command=True)
@limit_option
@json_option
@click.pass_context
def command(ctx: click.Context, limit: tuple[str, ...], as_json: bool) -> None:
    """Show the alerts that are firing, as the controller's last pass left them."""
    if ctx.invoked_subcommand:
        return
    # Without --limit the inventory is not read: it may be the very thing that is broken.
    hosts = current_inventory().select(limit) if limit else None
    found = alerts.firing(current_settings().state_folder, hosts)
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
    results = alerts.send_test(current_inventory())
    ok = not any(results.values())
    if as_json:
        print_json({"ok": ok, "sent": [{"to": to, "error": error} for to, error in results.items()]})
    else:
        for to, error in results.items():
            say(f"{to}: {error or 'sent'}")
    finish(failed=not ok)


@command.command()
@hosts_argument
def rebaseline(hosts: tuple[str, ...]) -> None:
    """Accept that writes have become faster: HOSTS learn their usual time anew."""
    chosen = current_inventory().select(hosts)
    alerts.rebaseline(current_settings().state_folder, chosen)
    for host in chosen:
        say(f"{host.name}: a new baseline starts with the next pass.")
