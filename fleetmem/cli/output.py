"""How commands print and end: results on stdout, progress and errors on stderr."""

import json
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import click

from fleetmem.cli.options import WANTS_JSON
from fleetmem.errors import BadInputError, ExitCode, FleetmemError, worst

_last_spoke = time.monotonic()


def print_json(result: Mapping[str, Any]) -> None:
    click.echo(json.dumps(result, indent=2))


def progress(line: str) -> None:
    say_midway(line, err=True)


def say_midway(line: str, *, err: bool = False) -> None:
    """For work that must not stop half done because its reader, such as `head`, has left."""
    global _last_spoke
    _last_spoke = time.monotonic()
    try:
        click.echo(plain(line), err=err)
    except BrokenPipeError:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), (sys.stderr if err else sys.stdout).fileno())


def quiet_for() -> float:
    """Seconds since the last line of progress."""
    return time.monotonic() - _last_spoke


def say(line: str) -> None:
    click.echo(plain(line))


def report_error(ctx: click.Context, error: FleetmemError) -> None:
    progress(str(error))
    if ctx.meta.get(WANTS_JSON):
        print_json({"ok": False, "error": str(error)})


def errors_json(errors: Mapping[str, FleetmemError]) -> list[dict[str, str]]:
    return [{"host": host, "error": str(error)} for host, error in errors.items()]


def finish(errors: Mapping[str, FleetmemError] = {}, *, failed: bool = False) -> NoReturn:
    """Print each host's error, and exit with the worst code."""
    for host, error in errors.items():
        progress(f"{host}: {error}")
    codes = [error.exit_code for error in errors.values()]
    raise click.exceptions.Exit(worst(ExitCode.FAILED if failed else ExitCode.OK, *codes))


def confirm(question: str, yes: bool) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise BadInputError(f"{question} There is no terminal to ask on: add --yes. Nothing was changed.")
    try:
        click.confirm(question, abort=True, err=True)
    except click.Abort:
        raise FleetmemError("Nothing was changed.") from None


def plain(text: str) -> str:
    """Ids and errors come from agents and gateways, and must not steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns that are never cut, so that a pipe gets every character."""
    cells = [list(headers), *([plain("-" if cell is None else str(cell)) for cell in row] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(headers))]
    for row in cells:
        click.echo("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def iso_time(epoch: float | None) -> str | None:
    return None if epoch is None else datetime.fromtimestamp(epoch).astimezone().isoformat(timespec="seconds")
