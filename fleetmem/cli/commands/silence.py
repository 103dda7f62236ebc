"""Mute alerts for a while, list the silences, or end one."""

import secrets
import time
from datetime import timedelta
from typing import Any

import click

from fleetmem.alerts.finding import AlertName
from fleetmem.alerts.silences import Silence
from fleetmem.cli.lasting import for_option
from fleetmem.cli.options import json_option, limit_option
from fleetmem.cli.output import iso_time, print_json, print_table, say
from fleetmem.cli.settings import current_settings
from fleetmem.daemon.state.state import State
from fleetmem.errors import BadInputError
from fleetmem.inventory.load import load_inventory

# Silences are kept in the state, which a failing controller may be unable to read.
_MUTABLE = [name.value for name in AlertName if name is not AlertName.CONTROLLER_FAILING]


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """Mute alerts for a while. What was already announced still gets its resolve."""
    if not ctx.invoked_subcommand:
        ctx.invoke(list_silences, as_json=as_json)


@command.command()
@click.argument("alert", type=click.Choice([*_MUTABLE, "all"]), metavar="ALERT")
@limit_option
@for_option
@click.option("--reason", default="", help="Why, for whoever finds the silence later.")
@json_option
def add(alert: str, limit: tuple[str, ...], lasting: timedelta, reason: str, as_json: bool) -> None:
    """Mute ALERT, or `all`, everywhere or on some hosts."""
    settings = current_settings()
    hosts = load_inventory(settings.inventory_file).select(limit) if limit else []
    silence = Silence(
        id=secrets.token_hex(3),
        name=None if alert == "all" else AlertName(alert),
        hosts=tuple(host.name for host in hosts),
        until=time.time() + lasting.total_seconds(),
        reason=reason,
    )
    with State(settings.state_folder) as state:
        state.silences.put(silence, silence.id)
    if as_json:
        print_json({"ok": True, "silence": _as_json(silence)})
    else:
        say(f"Silence {silence.id} lasts until {iso_time(silence.until)}.")


@command.command("list")
@json_option
def list_silences(as_json: bool) -> None:
    """Show the silences that are in force."""
    with State(current_settings().state_folder, create=False) as state:
        silences = state.silences_at(time.time())
    if as_json:
        print_json({"silences": [_as_json(silence) for silence in silences]})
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
    with State(current_settings().state_folder, create=False) as state:
        if silence_id not in {silence.id for silence in state.silences_at(time.time())}:
            raise BadInputError(f"No silence {silence_id} is in force. See `fleetmem silence list`.")
        state.silences.remove(silence_id)
    say(f"Silence {silence_id} has ended.")


def _as_json(silence: Silence) -> dict[str, Any]:
    until = iso_time(silence.until)
    return {
        "id": silence.id,
        "alert": silence.name,
        "hosts": silence.hosts,
        "until": until,
        "reason": silence.reason,
    }
