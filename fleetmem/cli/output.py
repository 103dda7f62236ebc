"""How commands print and end: results on stdout, progress and errors on stderr."""

import json
import os
import signal
import sys
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, NoReturn

import click

from fleetmem.cli.options import WANTS_JSON
from fleetmem.errors import BadInputError, ExitCode, FleetmemError, worst
from fleetmem.operations.events import Event, ProgressLine, StageEnded, StageStarted

_last_spoke = time.monotonic()
_LONGEST_SILENCE = 15.0
_GRACE = 3.0

_stages_over: list[threading.Event] = []  # one for each stage under way, the innermost last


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


def show_event(event: Event) -> None:
    """The command line's listener. Ask no question in a stage: a sign of life would land on the prompt."""
    match event:
        case ProgressLine(text):
            progress(text)
        case StageStarted(awaited):
            _stages_over.append(over := threading.Event())
            threading.Thread(target=_show_life, args=(awaited, time.monotonic(), over), daemon=True).start()
        case StageEnded():
            _stages_over.pop().set()


def _show_life(awaited: str, started: float, over: threading.Event) -> None:
    allowed = _LONGEST_SILENCE
    while not over.wait(allowed / 15):
        if min(time.monotonic() - _last_spoke, taken := time.monotonic() - started) >= allowed:
            progress(f"still working, after {taken:.0f} s: waiting for {awaited}")
            allowed = min(2 * allowed, 4 * _LONGEST_SILENCE)


def end_interrupted(ctx: click.Context, interrupt: KeyboardInterrupt) -> NoReturn:
    """Reports the notes that the interrupt gathered on its way up."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    workers = [t for t in threading.enumerate() if not t.daemon and t is not threading.current_thread()]
    deadline = time.monotonic() + _GRACE
    for worker in workers:
        worker.join(max(0, deadline - time.monotonic()))
    if sys.stderr.isatty():
        progress("")  # a new line after the terminal's ^C
    error = FleetmemError("\n".join(["Interrupted.", *getattr(interrupt, "__notes__", ())]))
    report_error(ctx, error)
    if any(worker.is_alive() for worker in workers):
        os._exit(error.exit_code)  # Python would wait for them, and they for a host
    ctx.exit(error.exit_code)
