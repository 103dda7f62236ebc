"""Options that several commands share."""

from datetime import datetime

import click

from fleetmem.cli.completion import complete_selection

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
