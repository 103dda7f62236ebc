"""Mute alerts for a while, list the silences, or end one."""

from datetime import timedelta
from typing import Any

import click

from fleetmem.alerts.finding import Silence
from fleetmem.checks.alert_names import AlertName
from fleetmem.cli.options import current_inventory, current_settings, for_option, json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, print_table, say
from fleetmem.operations import silence


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Mute alerts for a while. What was already announced still gets its resolve."""
    if not ctx.invoked_subcommand:
        ctx.invoke(list_silences, as_json=as_json)


@command.command()
@click.argument("alert", type=click.Choice([*map(str, silence.MUTABLE_ALERTS), "all"]), metavar="ALERT")
@limit_option
@for_option
@click.option("--reason", default="", help="Why, for whoever finds the silence later.")
@json_option
def add(alert: str, limit: tuple[str, ...], lasting: timedelta, reason: str, as_json: bool) -> None:
    """Mute ALERT, or `all`, everywhere or on some hosts."""
    hosts = current_inventory().select(limit) if limit else []
    name = None if alert == "all" else AlertName(alert)
    added = silence.add(current_settings().state_folder, name, hosts, lasting, reason)
    if as_json:
        print_json({"ok": True, "silence": _as_json(added)})
    else:
        say(f"Silence {added.id} lasts until {iso_time(added.until)}.")


@command.command("list")
@json_option
def list_silences(as_json: bool) -> None:
    """Show the silences that are in force."""
    silences = silence.in_force(current_settings().state_folder)
    if as_json:
        print_json({"silences": list(map(_as_json, silences))})
    elif silences:
        rows = [
            (s.id, s.name or "all", ",".join(s.hosts) or "all", iso_time(s.until), s.reason) for s in silences
        ]
        print_table(("ID", "ALERT", "HOSTS", "UNTIL", "REASON"), rows)
    else:
        say("No silence is in force.")


@command.command()
@click.argument("silence_id", metavar="ID")
def end(silence_id: str) -> None:
    """End a silence. What it kept back is sent with the next pass."""
    silence.end(current_settings().state_folder, silence_id)
    say(f"Silence {silence_id} has ended.")


def _as_json(s: Silence) -> dict[str, Any]:
    return {"id": s.id, "alert": s.name, "hosts": s.hosts, "until": iso_time(s.until), "reason": s.reason}
