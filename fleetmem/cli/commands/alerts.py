"""Show the alerts that are firing, or send a trial message."""

import time

import click

from fleetmem.cli.alert_list import alert_json, print_alerts, staleness
from fleetmem.cli.completion import complete_selection
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, progress, say
from fleetmem.cli.settings import current_settings
from fleetmem.daemon.state.lock import controller_is_running
from fleetmem.daemon.state.state import BaselineReset, State
from fleetmem.errors import BadInputError, ExitCode
from fleetmem.inventory.load import load_inventory


@click.group(invoke_without_command=True)
@limit_option
@json_option
@click.pass_context
def command(ctx: click.Context, limit: tuple[str, ...], as_json: bool) -> None:
    """Show the alerts that are firing, as the controller's last pass left them."""
    if ctx.invoked_subcommand:
        return
    settings = current_settings()
    with State(settings.state_folder, create=False) as state:
        alerts, last, waiting = state.firing(), state.last_pass.get(), len(state.outbox.names())
    if limit:  # otherwise the inventory is not read: it may be the very thing that is broken
        names = {host.name for host in load_inventory(settings.inventory_file).select(limit)}
        alerts = [alert for alert in alerts if names & set(alert.finding.hosts)]
    running = controller_is_running(settings.state_folder)
    if warning := staleness(last, running, time.time()):
        progress(warning)
    if waiting:
        progress(f"Messages that wait in the outbox: {waiting}.")
    if as_json:
        about = {
            "last_pass": iso_time(last.at if last else None),
            "controller_running": running,
            "outbox": waiting,
        }
        print_json({"alerts": [alert_json(alert) for alert in alerts], **about})
    elif last:
        print_alerts(alerts)


@command.command()
@json_option
def test(as_json: bool) -> None:
    """Send a trial message to each notifier and Alertmanager."""
    from fleetmem.daemon.notify.test_message import send_trial

    results = send_trial(load_inventory(current_settings().inventory_file))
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
    with State(settings.state_folder, create=False) as state:
        if state.last_pass.get() is None:
            raise BadInputError(
                f"No controller has taken a pass on {settings.state_folder}, so it holds no baseline. "
                "Give the same --inventory and --state-dir as `fleetmem run` has. Nothing was changed."
            )
        for host in chosen:
            state.baseline_resets.put(BaselineReset(at=time.time()), host.name)
            say(f"{host.name}: a new baseline starts with the next pass.")
